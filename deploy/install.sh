#!/usr/bin/env bash
# Installs p2prec on a CPU machine, into a new virtual environment.
#
#     [PYTHON=python3.12] deploy/install.sh ENVIRONMENT SOURCE [PACKAGE...]
#
# SOURCE is a checkout or a git+https URL.
set -euo pipefail
environment=${1:?Give the folder of the new environment.}
source=${2:?Give a checkout of p2prec, or its git URL.}
shift 2
python=${PYTHON:-python3}

refuse() {
    echo "Error: $*" >&2
    exit 2
}

# Where Ray or torch has no wheel, pip would fail late, and list versions instead of the cause.
# Python is asked, since an Intel build of it also runs on Apple silicon.
found=$("$python" -c 'import platform as p; print(p.system(), p.machine(), p.python_version())') ||
    refuse "Cannot run $python. Set PYTHON to a Python from 3.11 to 3.14."
case $found in
    Linux* | "Darwin arm64"*) ;;
    Darwin*) refuse "torch has no build for an Intel Python on macOS. Use an arm64 one, or Linux." ;;
    *) refuse "p2prec runs on Linux and macOS. On Windows, install it in WSL 2 (wsl --install)." ;;
esac
case ${found##* } in
    3.1[1-4].*) ;;
    *) refuse "p2prec needs Python 3.11 to 3.14, and $python is ${found##* }." \
        "Name another, as in PYTHON=python3.12." ;;
esac

"$python" -m venv "$environment"
install=("$environment/bin/python" -m pip install)
torch=${TORCH:-torch==2.13.0}
if [[ $found == Linux* ]]; then
    # Here plain `torch` brings gigabytes of CUDA libraries. A mirror may carry the CPU build.
    torch=${TORCH:-$torch+cpu}
    "${install[@]}" "$torch" 2>/dev/null ||
        "${install[@]}" "$torch" --index-url https://download.pytorch.org/whl/cpu
fi
"${install[@]}" "$torch" "$source" ${1+"$@"}
