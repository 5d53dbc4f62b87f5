# A Python notebook that can be rolled back. docs/steps.md has the protocol.
#   echo '{"op":"step","input":"6 * 7"}' | cordon steps cordon.yaml
cordon: 1
program: /usr/bin/python3
args: [/.cordon/cells.py]
env: {LANG: C.UTF-8}
spawn: true
files:
  - cordon:cells.py
  - /usr/lib/python3.*
  - /usr/lib/x86_64-linux-gnu/libgcc_s.so.1
