# pandas, numpy and matplotlib: a CSV in, a PNG out.
#   cordon run --bind data=data --bind report=report cordon.yaml
cordon: 1
program: /usr/bin/python3
args: [/app/chart.py, /in/weather.csv, /out/weather.png]
env: {LANG: C.UTF-8, MPLCONFIGDIR: /tmp/matplotlib}
files:
  - {from: chart.py, to: /app/chart.py}
  - /usr/lib/python3.*
  - /usr/lib/python3/dist-packages/PIL
  - /usr/lib/python3/dist-packages/contourpy
  - /usr/lib/python3/dist-packages/cycler*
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
grants:
  data: {input: /in}
  report: {output: /out, size: 16MiB}
