#!/usr/bin/env bash
# One run over the nodes of a Slurm job. With p2prec's environment active on a shared disk:
#
#     sbatch --nodes=4 deploy/slurm.sh RUN_DIR --data ratings.csv --attack pamn
#
# If RUN_DIR holds an unfinished run, as after a time limit or a requeue, that one is continued.
# HEAD_IP chooses the first node's address, where it has several networks.
#SBATCH --job-name=p2prec
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --no-kill
#SBATCH --time=02:00:00
set -euo pipefail
out=${1:?Give the run folder, and then the options of p2prec run.}
shift
python=${PYTHON:-python}

# srun hands the environment on, so the token is never in a file or a command line.
RAY_AUTH_TOKEN=$("$python" -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token

mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
# Slurm runs this script on the first node, which becomes the head and holds the driver.
# Prints the head's address, if there is one beyond loopback. A prefix says where to look it up.
head_address() {
    { "$@" getent ahostsv4 "${hosts[0]}" || true; } | awk '$1 !~ /^127\./ && !seen++ {print $1}'
}
ip=${HEAD_IP:-$(head_address)}
if [[ -z $ip && ${#hosts[@]} == 1 ]]; then
    ip=127.0.0.1
fi
# On Debian and Ubuntu a host's own name means 127.0.1.1 to itself, so ask another.
ip=${ip:-$(head_address srun --nodes=1 --ntasks=1 "--nodelist=${hosts[1]}")}
if [[ -z $ip ]]; then
    echo "Error: ${hosts[1]} knows no address for ${hosts[0]}. Set HEAD_IP to it." >&2
    exit 2
fi
port=$((20000 + SLURM_JOB_ID % 10000))

steps=() outputs=()
trap 'kill "${steps[@]}" 2>/dev/null || true; wait' EXIT
for host in "${hosts[@]}"; do
    role=(--join "$ip:$port")
    [[ $host != "${hosts[0]}" ]] || role=(--ip "$ip" "--port=$port")
    exec {output}< <(exec srun --nodes=1 --ntasks=1 "--nodelist=$host" --cpu-bind=none \
        "$python" -m p2prec.runtime.node "${role[@]}")
    steps+=("$!")
    outputs+=("$output")
done
# Each node prints one line once it is up. The run uses the nodes that it finds at its start.
for output in "${outputs[@]}"; do
    read -r -u "$output" line
    echo "$line"
done

if [[ -e $out/config.toml ]]; then
    "$python" -m p2prec resume "$out" --address "$ip:$port"
else
    "$python" -m p2prec run "$@" --out "$out" --address "$ip:$port"
fi
