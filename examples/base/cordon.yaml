# Counts the words on stdin. Nothing comes from the host but this folder, so anyone who has it can
# rebuild the same image.
#
#   sh make-base.sh
#   cordon build cordon.yaml -o task.img            # cordon.yaml.lock now pins rootfs.tar
#   cordon build cordon.yaml -o task.img --locked   # on the auditor's machine: the same digest
#   echo to be or not to be | cordon run task.img
cordon: 1
base: rootfs.tar # `docker save IMAGE -o rootfs.tar` works too
program: /app/count.sh
env: {PATH: /bin}
files:
  - {from: count.sh, to: /app/count.sh}
spawn: true
