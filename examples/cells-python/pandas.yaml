# The same with pandas, which only the first run pays for importing.
#   echo 'pandas.Series([1, 2, 3]).sum()' | cordon run --warm pandas.yaml
cordon: 1
program: /usr/bin/python3
args: [/.cordon/cells.py, pandas]
env: {LANG: C.UTF-8}
files:
  - cordon:cells.py
  - /usr/lib/python3.*
  - /usr/lib/python3/dist-packages/dateutil
  - /usr/lib/python3/dist-packages/numpy
  - /usr/lib/python3/dist-packages/pandas
  - /usr/lib/python3/dist-packages/pytz
  - /usr/lib/python3/dist-packages/six.py
  - /usr/share/zoneinfo
