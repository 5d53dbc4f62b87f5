#!/bin/bash
# Warm starts of the Python notebook, each of which answers one expression and leaves by os._exit.

notebook=$ROOT/examples/cells-python
"$CORDON" build "$notebook/cordon.yaml" -o python.img >/dev/null
"$CORDON" build "$notebook/pandas.yaml" -o pandas.img >/dev/null

echo 'import os; print(6 * 7, flush=True); os._exit(0)' >cell
[ "$("$CORDON" run --warm python.img <cell)" = 42 ]
add 'bubblewrap, python3 -c pass' bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc \
    --tmpfs /usr/lib/python3 /usr/bin/python3 -c pass
add 'cordon, warm' --against 'bubblewrap, python3 -c pass' --within 0.6 \
    "$CORDON" run --warm python.img
INPUT='cell' measure 'Warm Python' 200

echo 'import os; print(pandas.Series([1, 2, 3]).sum(), flush=True); os._exit(0)' >cell
[ "$("$CORDON" run --warm pandas.img <cell)" = 6 ]
add 'no sandbox, cold' /usr/bin/python3 "$notebook/cells.py" pandas
add 'cordon, warm' --against 'no sandbox, cold' --within 0.1 "$CORDON" run --warm pandas.img
INPUT='cell' measure 'Warm pandas' 20
