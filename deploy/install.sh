#!/usr/bin/env bash
# Installs p2prec on a CPU machine, into a new virtual environment.
#
#     deploy/install.sh ENVIRONMENT SOURCE [PACKAGE...]
#
# SOURCE is a checkout or a git+https URL.
set -euo pipefail
environment=${1:?Give the folder of the new environment.}
source=${2:?Give a checkout of p2prec, or its git URL.}

"${PYTHON:-python3}" -m venv "$environment"
install=("$environment/bin/python" -m pip install)
# On Linux, plain `torch` brings gigabytes of CUDA libraries. A mirror may carry the CPU build.
torch=${TORCH:-torch==2.13.0+cpu}
"${install[@]}" "$torch" 2>/dev/null ||
    "${install[@]}" "$torch" --index-url https://download.pytorch.org/whl/cpu
"${install[@]}" "$torch" "$source" "${@:3}"
