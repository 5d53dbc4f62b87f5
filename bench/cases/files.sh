#!/bin/bash
# Files go in, are copied by the task, and come out. Twice the work should take twice the time.

image copy <<'END'
program: /bin/busybox
args: [cp, -r, /in/data, /out/data]
grants:
  in: {input: /in}
  out: {output: /out, size: 3GiB}
END

# add_copy LABEL INPUT [OPTION-OF-ADD...]
add_copy() {
    add "$1" "${@:3}" "$CORDON" run --bind "in=$2" --bind out=out copy.img
}
# Checks the size of each copy before it is removed, outside the timing.
# shellcheck disable=SC2016 # The runner's shell expands it.
reset='size=$(find out -type f -printf "%s\n" | awk "{sum += \$1} END {printf \"%.0f\", sum}") &&
    grep -qx "$size" sizes && rm -rf out'

for thousands in 25 50 100; do
    for ((folder = 0; folder < thousands; folder++)); do
        mkdir -p "tree-$thousands/data/$folder"
        head -c $((1000 * 500)) /dev/urandom | split -b 500 -a 3 - "tree-$thousands/data/$folder/"
    done
    echo $((thousands * 1000 * 500)) >>sizes
done
add_copy '25,000 files' tree-25
add_copy '50,000 files' tree-50 --against '25,000 files'
add_copy '100,000 files' tree-100 --against '25,000 files'
add '100,000 files, native cp' busybox cp -r tree-100 out
measure 'A tree of 500-byte files, in and out' 3 "$reset"
rm -rf tree-*

head -c 64M /dev/urandom >piece
for mebibytes in 512 1024 2048; do
    mkdir "file-$mebibytes"
    for ((i = 0; i < mebibytes; i += 64)); do cat piece; done >"file-$mebibytes/data"
    echo $((mebibytes << 20)) >>sizes
done
add_copy '512 MiB' file-512
add_copy '1 GiB' file-1024 --against '512 MiB'
add_copy '2 GiB' file-2048 --against '512 MiB'
add '2 GiB, native cp' busybox cp -r file-2048 out
measure 'One file, in and out, through 512 MiB of memory' 3 "$reset"
