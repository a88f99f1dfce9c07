#!/usr/bin/env bash
# Installs p2prec into a new virtual environment.
#
#     [PYTHON=/usr/bin/python3.14] [TORCH=torch] deploy/install.sh ENVIRONMENT SOURCE [PACKAGE...]
#
# SOURCE is a checkout or a git+https URL. TORCH replaces the CPU build of torch.
set -euo pipefail
environment=${1:?Give the folder of the new environment.}
source=${2:?Give a checkout of p2prec, or its git URL.}
shift 2
python=${PYTHON:-python3.14}

refuse() {
    echo "Error: $*" >&2
    exit 2
}

# Where Ray or torch has no wheel, pip would fail late, and list versions instead of the cause.
# Python is asked, since an Intel build of it also runs on Apple silicon.
found=$("$python" -c 'import platform as p; print(p.system(), p.machine(), p.python_version())') ||
    refuse "Cannot run $python. Install Python 3.14, or name yours in PYTHON."
case $found in
    Linux* | "Darwin arm64"*) ;;
    Darwin*) refuse "torch has no build for an Intel Python on macOS. Use an arm64 one, or Linux." ;;
    *) refuse "p2prec runs on Linux and macOS. On Windows, install it in WSL 2 (wsl --install)." ;;
esac
case ${found##* } in
    3.14.*) ;;
    *) refuse "p2prec needs Python 3.14, the latest that Ray is built for," \
        "and $python is ${found##* }. Name another in PYTHON." ;;
esac

"$python" -m venv "$environment"
install=("$environment/bin/python" -m pip install)
torch=${TORCH:-torch==2.16.0}
if [[ $found == Linux* && -z ${TORCH:-} ]]; then
    # Here plain `torch` brings gigabytes of CUDA libraries. A mirror may carry the CPU build.
    cpu=("${install[@]}" "$torch+cpu" --retries 1)
    { "${cpu[@]}" || "${cpu[@]}" --index-url https://download.pytorch.org/whl/cpu; } 2>/dev/null ||
        echo "No CPU build of torch can be reached, so this takes the larger one for CUDA." >&2
fi
"${install[@]}" "$torch" "$source" ${1+"$@"}
