# The same with pandas and matplotlib, whose figures an MCP client gets as images. See docs/mcp.md.
#   cordon mcp --warm plots.yaml
cordon: 1
program: /usr/bin/python3
args: [/.cordon/cells.py, pandas, matplotlib.pyplot]
env: {LANG: C.UTF-8, MPLCONFIGDIR: /tmp/matplotlib, MPLBACKEND: "module://cell_plots"}
files:
  - cordon:cells.py
  - cordon:cell_plots.py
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
