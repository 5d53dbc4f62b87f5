# For a self-contained Node, such as those of nodejs.org and NodeSource. See also debian.yaml.
#   cordon run cordon.yaml
cordon: 1
program: /usr/bin/node
args: [/app/main.js]
files:
  - {from: main.js, to: /app/main.js}
