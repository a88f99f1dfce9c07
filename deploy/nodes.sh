# shellcheck shell=bash
# Sourced by the scripts that bring up a cluster on this machine for the length of one command.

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
    local output line
    exec {output}< <(exec "$@")
    nodes+=("$!")
    read -r -u "$output" line || return 1
    echo "$line" >&2
}

stop_nodes() {
    kill "${nodes[@]}" 2>/dev/null || true
    wait "${nodes[@]}" 2>/dev/null || true
}
