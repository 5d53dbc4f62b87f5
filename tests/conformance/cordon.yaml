# What CPython's suite finds on a Debian host. cpython.py builds it with `--source /etc`.
cordon: 1
program: /usr/bin/python3
args: [/run/app/driver.py]
env: {PATH: "/usr/bin:/bin", LANG: C.UTF-8, HOME: /tmp}
workdir: /tmp
spawn: true
limits:
  memory: 4GiB
  time: 2h
  cpus: 64  # narrowed by --cpus
files:
  - {from: driver.py, to: /run/app/driver.py}
  - {from: shadow, to: /etc/shadow}
  - /etc/group
  - /etc/hosts
  - /etc/nsswitch.conf
  - /etc/passwd
  - /etc/protocols
  - /etc/python3.*
  - /etc/services
  - /usr/include
  - /usr/lib*/gcc/x86_64-linux-gnu
  - /usr/lib/locale
  - /usr/lib/os-release
  - /usr/lib/python3.*
  - /usr/lib/x86_64-linux-gnu/crti.o
  - /usr/lib/x86_64-linux-gnu/crtn.o
  - /usr/lib/x86_64-linux-gnu/gconv
  - /usr/lib/x86_64-linux-gnu/libc.so
  - /usr/lib/x86_64-linux-gnu/libc_nonshared.a
  - /usr/lib/x86_64-linux-gnu/libgcc_s.so.1
  - /usr/lib/x86_64-linux-gnu/libm.so
  - /usr/lib/x86_64-linux-gnu/libmvec.so.1
  - /usr/lib/x86_64-linux-gnu/libpython3.*.so.1
  - /usr/lib/x86_64-linux-gnu/libstdc++.so.6
  - /usr/share/python-wheels
  - /usr/share/tcltk
  - /usr/share/zoneinfo
  - /lib/terminfo
  - /bin/bash
  - /bin/cat
  - /bin/echo
  - /bin/false
  - /bin/ls
  - /bin/sh
  - /bin/sleep
  - /bin/true
  - /usr/bin/ar
  - /usr/bin/as
  - /usr/bin/bzip2
  - /usr/bin/cmp
  - /usr/bin/dd
  - /usr/bin/diff
  - /usr/bin/env
  - /usr/bin/file
  - /usr/bin/gcc
  - /usr/bin/grep
  - /usr/bin/gzip
  - /usr/bin/id
  - /usr/bin/kill
  - /usr/bin/ld
  - /usr/bin/locale
  - /usr/bin/objdump
  - /usr/bin/python3.*
  - /usr/bin/sed
  - /usr/bin/sort
  - /usr/bin/tar
  - /usr/bin/touch
  - /usr/bin/tr
  - /usr/bin/uname
  - /usr/bin/unzip
  - /usr/bin/x86_64-linux-gnu-g++
  - /usr/bin/x86_64-linux-gnu-gcc
  - /usr/bin/x86_64-linux-gnu-gcc-ar
  - /usr/bin/xz
  - /usr/bin/zip
