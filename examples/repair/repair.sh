#!/bin/sh
set -eu

if python3 -m pytest -q --tb=line; then
    echo "The tests pass already."
    exit 0
fi
sed -i 's|len(values) + 1|len(values)|' stats.py
python3 -m pytest -q

git -c user.name=Task -c user.email=task@example.com commit -qam "Divide by the number of values"
git diff HEAD~1 >/out/fix.diff
