# gcc compiles a program that it is given, and the program then runs, all inside the task.
#   cordon run --bind source=src --bind binary=bin cordon.yaml
cordon: 1
program: /bin/sh
args: [-c, "gcc -O2 -Wall /src/queens.c -o /out/queens && /out/queens"]
env: {PATH: "/usr/bin:/bin"}
spawn: true
files:
  - /usr/bin/gcc
  - /usr/bin/as
  - /usr/bin/ld
  - /usr/include
  - /usr/lib*/gcc/x86_64-linux-gnu
  - /usr/lib/x86_64-linux-gnu/Scrt1.o
  - /usr/lib/x86_64-linux-gnu/crti.o
  - /usr/lib/x86_64-linux-gnu/crtn.o
  - /usr/lib/x86_64-linux-gnu/libc.so
  - /usr/lib/x86_64-linux-gnu/libc_nonshared.a
  - /usr/lib/x86_64-linux-gnu/libgcc_s.so.1
grants:
  source: {input: /src}
  binary: {output: /out, size: 16MiB}
