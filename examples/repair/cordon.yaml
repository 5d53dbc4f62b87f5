# A coding agent's loop: test, edit, test again, and hand back a diff. The host's copy never changes.
#   cp -r project repo && git -C repo init && git -C repo add . && git -C repo commit -m Start
#   cordon run --bind repo=repo --bind patch=patch cordon.yaml
cordon: 1
program: /bin/sh
args: [/app/repair.sh]
env: {PATH: "/usr/bin:/bin", LANG: C.UTF-8, HOME: /tmp}
workdir: /repo
spawn: true
files:
  - {from: repair.sh, to: /app/repair.sh}
  - /usr/bin/git
  - /usr/bin/sed
  - /usr/bin/python3
  - /usr/lib/python3.*
  - /usr/lib/python3/dist-packages/_pytest
  - /usr/lib/python3/dist-packages/attr
  - /usr/lib/python3/dist-packages/iniconfig
  - /usr/lib/python3/dist-packages/packaging
  - /usr/lib/python3/dist-packages/pluggy
  - /usr/lib/python3/dist-packages/py.py
  - /usr/lib/python3/dist-packages/pytest
grants:
  repo: {input: /repo}
  patch: {output: /out, size: 16MiB}
