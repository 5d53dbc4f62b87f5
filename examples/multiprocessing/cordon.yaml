# Python's multiprocessing, under each of its start methods.
#   cordon run cordon.yaml
cordon: 1
program: /usr/bin/python3
args: [/app/primes.py]
spawn: true
files:
  - {from: primes.py, to: /app/primes.py}
  - /usr/lib/python3.*
