#!/bin/sh
# Runs the agent against the mock cluster, then shows the audit log.
#   ./run.sh                            you approve or deny each write
#   ./run.sh --approver ./approver.py   a program does
set -eu
cd "$(dirname "$0")"
cordon=${CORDON:-../../build/cordon}
log=$(mktemp)
trap 'rm -f "$log"' EXIT

CLUSTER_TOKEN=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
export CLUSTER_TOKEN
status=0
/usr/bin/python3 cluster.py 8642 \
    "$cordon" run --trust --secret cluster=env:CLUSTER_TOKEN --log "$log" "$@" cordon.yaml ||
    status=$?

echo
"$cordon" log show "$log"
"$cordon" log verify "$log"
exit "$status"
