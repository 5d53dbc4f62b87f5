# A Node notebook that can be rolled back. Debian's own Node needs /usr/share/nodejs under `files`.
#   echo '{"op":"step","input":"6 * 7"}' | cordon steps cordon.yaml
cordon: 1
program: /usr/bin/node
args: [--openssl-config=/app/openssl.cnf, /app/cells.js]
files:
  - {from: openssl.cnf, to: /app/openssl.cnf}
  - {from: cells.js, to: /app/cells.js}
