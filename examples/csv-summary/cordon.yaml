# Debian's Python with no grants: it has stdin, stdout and nothing else of the host's.
#   cordon run cordon.yaml <sales.csv
cordon: 1
program: /usr/bin/python3
args: [/app/summary.py]
env: {LANG: C.UTF-8}
files:
  - /usr/lib/python3.*
  - {from: summary.py, to: /app/summary.py}
limits:
  memory: 256MiB
  time: 1m
