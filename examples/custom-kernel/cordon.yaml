# A guest kernel of your own, in place of cordon's:
#
#   make -C examples/custom-kernel
#   cordon run examples/custom-kernel/cordon.yaml             # greets, and exits with 0
#   cordon run examples/custom-kernel/cordon.yaml -- escape   # misbehaves, and is stopped: 125
cordon: 1
kernel: kernel.elf
program: /bin/true # a spec needs one, but this kernel never loads it
limits: {memory: 16MiB, time: 10s}
