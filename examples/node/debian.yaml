# For Debian's own Node, which keeps some of its built-in modules in files.
#   cordon run debian.yaml
cordon: 1
program: /usr/bin/node
args: [/app/main.js]
files:
  - {from: main.js, to: /app/main.js}
  - /usr/share/nodejs
