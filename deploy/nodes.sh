# shellcheck shell=bash
# Sourced by the scripts that bring up a cluster on this machine for the length of one command.
# It keeps to bash 3.2, which macOS ships.

PYTHON=${PYTHON:-python}
RAY_AUTH_TOKEN=$("$PYTHON" -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token

# Each node would otherwise claim 30% of the one machine's memory, and the same worker ports.
# shellcheck disable=SC2034
NODE=("$PYTHON" -m p2prec.runtime.node "--object-store-memory=${STORE_BYTES:-1000000000}"
    --min-worker-port=0 --max-worker-port=0)

nodes=()

# Runs a node's command in the background, and returns once the node is up.
start_node() {
    local folder line
    folder=$(mktemp -d)
    mkfifo "$folder/output"
    "$@" >"$folder/output" &
    nodes+=("$!")
    { rm -r "$folder"; read -r line; } <"$folder/output" || return 1
    echo "$line" >&2
}

stop_nodes() {
    [[ ${#nodes[@]} -gt 0 ]] || return 0
    kill "${nodes[@]}" 2>/dev/null || true
    wait "${nodes[@]}" 2>/dev/null || true
}
