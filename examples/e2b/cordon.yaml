# A template for E2B's code interpreter, with pandas and matplotlib. See docs/e2b.md.
#   cordon serve cordon.yaml
cordon: 1
program: cordon:shell
workdir: /work
env: {LANG: C.UTF-8, MPLCONFIGDIR: /tmp/matplotlib, PATH: "/usr/bin:/bin"}
files:
  - /bin/bash
  - /usr/bin/python3
  - /usr/lib/python3.*
  - /usr/lib/python3/dist-packages/PIL
  - /usr/lib/python3/dist-packages/contourpy
  - /usr/lib/python3/dist-packages/cycler.py
  - /usr/lib/python3/dist-packages/dateutil
  - /usr/lib/python3/dist-packages/kiwisolver
  - /usr/lib/python3/dist-packages/matplotlib
  - /usr/lib/python3/dist-packages/mpl_toolkits
  - /usr/lib/python3/dist-packages/numpy
  - /usr/lib/python3/dist-packages/packaging
  - /usr/lib/python3/dist-packages/pandas
  - /usr/lib/python3/dist-packages/pyparsing
  - /usr/lib/python3/dist-packages/pytz
  - /usr/lib/python3/dist-packages/six.py
  - /usr/share/matplotlib
  - /usr/share/zoneinfo
  # Debian's matplotlib reads its defaults from /etc, which a build does not read.
  - {from: /usr/share/matplotlib/mpl-data/matplotlibrc, to: /etc/matplotlibrc}
limits:
  memory: 1GiB
  time: 365d
