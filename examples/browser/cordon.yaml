# Playwright drives Debian's Chromium, which can reach one site and nothing else. It needs a
# self-contained Node, such as those of nodejs.org and NodeSource, and the package `chromium`.
#   npm install
#   cordon run --bind shots=shots cordon.yaml -- https://example.com/
cordon: 1
program: /usr/bin/node
args: [/app/screenshot.js]
spawn: true
limits:
  memory: 2GiB
  time: 5m
files:
  - {from: screenshot.js, to: /app/screenshot.js}
  - {from: node_modules, to: /app/node_modules}
  - /usr/lib/chromium
  - /usr/share/fonts/truetype/dejavu
  - {from: fonts.conf, to: /etc/fonts/fonts.conf}
  # NSS loads these by name when it first checks a certificate.
  - /usr/lib/x86_64-linux-gnu/libfreeblpriv3.so
  - /usr/lib/x86_64-linux-gnu/libsoftokn3.so
grants:
  site:
    url: https://example.com
    read: [GET /**]
  shots: {output: /shots, size: 16MiB}
