#!/usr/bin/env bash
# Two real Ray nodes in network namespaces of their own, for the length of one command.
#
#     deploy/two-nodes.sh python deploy/check_two_nodes.py
#
# The command runs on the first node, with no route to anywhere but the second. It is given
#     P2PREC_ADDRESS       the head
#     P2PREC_SECOND_NODE   a process; SIGKILL ends all of the second node at once
#     TMPDIR               a folder whose files the second node cannot see
# Exits with the command's status, or with 77 where namespaces cannot be made.
set -euo pipefail
first=10.77.0.1
second=10.77.0.2
isolate=(--mount --pid --fork --kill-child --mount-proc)

if [[ ${1:-} != --inside ]]; then
    for rights in "" --map-root-user; do
        if unshare $rights --net "${isolate[@]}" ip link add type veth 2>/dev/null; then
            TMPDIR=$(mktemp -d /tmp/p2prec-XXXXXX)
            export TMPDIR
            trap 'rm -rf "$TMPDIR"' EXIT
            # When a process namespace's first process ends, the kernel ends all others in it.
            unshare $rights --net "${isolate[@]}" "$BASH" "$0" --inside "$@"
            exit
        fi
    done
    echo "Skipped: this needs Linux, unshare, ip, and the right to make namespaces." >&2
    exit 77
fi
shift
# shellcheck source=deploy/nodes.sh
source "$(dirname "$0")/nodes.sh"

# A process apart holds the second namespace, or the first node's link would vanish with it.
start_node unshare --net sh -c 'echo "Made two network namespaces."; exec sleep infinity'
holder=${nodes[0]}
there=(nsenter --target "$holder" --net)
ip link add first type veth peer name second netns "$holder"
ip address add $first/24 dev first
"${there[@]}" ip address add $second/24 dev second
for link in lo first; do ip link set $link up; done
for link in lo second; do "${there[@]}" ip link set $link up; done

export P2PREC_ADDRESS=$first:6379
start_node "${NODE[@]}" --num-cpus=1 --ip $first
# shellcheck disable=SC2016
start_node "${there[@]}" unshare "${isolate[@]}" \
    sh -c 'mount -t tmpfs own "$TMPDIR" && exec "$@"' - \
    "${NODE[@]}" --num-cpus=1 --join "$P2PREC_ADDRESS"
P2PREC_SECOND_NODE=${nodes[-1]} "${@:-${SHELL:-bash}}"
