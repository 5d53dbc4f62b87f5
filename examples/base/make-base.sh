#!/bin/sh
# Makes rootfs.tar, a small root file system, from Debian's busybox-static.
set -eu
cd "$(dirname "$0")"
root=$(mktemp -d)
trap 'rm -r "$root"' EXIT
mkdir "$root/bin"
cp /bin/busybox "$root/bin"
for name in sh sort tr uniq; do
    ln -s busybox "$root/bin/$name"
done
tar -cf rootfs.tar -C "$root" --sort=name --mtime=2000-01-01Z --mode=755 --owner=0 --group=0 bin
