# A Node notebook that can be rolled back. It needs a self-contained Node, such as those of
# nodejs.org and NodeSource. Debian's has no RDRAND engine, and so refuses openssl.cnf.
#   echo '{"op":"step","input":"6 * 7"}' | cordon steps cordon.yaml
cordon: 1
program: /usr/bin/node
args: [--openssl-config=/app/openssl.cnf, /.cordon/cells.js]
files:
  - {from: openssl.cnf, to: /app/openssl.cnf}
  - cordon:cells.js
