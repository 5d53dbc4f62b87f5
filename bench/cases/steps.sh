#!/bin/bash
# What a checkpoint and a rollback cost, by how much has changed and by the memory limit.

cp "$ROOT/examples/cells-python/cells.py" .
image cells <<'END'
program: /usr/bin/python3
args: [/app/cells.py]
files: [/usr/lib/python3.11, {from: cells.py, to: /app/cells.py}]
limits: {memory: 4GiB}
END
/usr/bin/python3 "$ROOT/bench/steps.py" "$CORDON" cells.img
