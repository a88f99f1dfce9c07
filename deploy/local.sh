#!/usr/bin/env bash
# A Ray cluster on loopback, for the length of one command or of a shell.
#
#     [NODES=2] [PORT=6379] deploy/local.sh [COMMAND...]
#
# The command finds the head in P2PREC_ADDRESS and the token in RAY_AUTH_TOKEN.
set -euo pipefail
# shellcheck source=deploy/nodes.sh
source "$(dirname "$0")/nodes.sh"
trap stop_nodes EXIT

port=${PORT:-6379}
export P2PREC_ADDRESS=127.0.0.1:$port
start_node "${NODE[@]}" "--port=$port"
for ((count = 1; count < ${NODES:-2}; count++)); do
    start_node "${NODE[@]}" --join "$P2PREC_ADDRESS"
done
echo "Use it with: p2prec run --address $P2PREC_ADDRESS" >&2
"${@:-${SHELL:-bash}}"
