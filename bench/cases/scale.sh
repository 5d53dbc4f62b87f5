#!/bin/bash
# Start time should grow with neither the image nor the memory limit.

image small <<<"program: $PROGRAMS/empty"
add 'small image, 512 MiB of memory' "$CORDON" run small.img
same=(--against 'small image, 512 MiB of memory' --within 1.1)

for size in 1 4; do
    truncate -s "${size}G" ballast
    image "image-$size" <<<"program: $PROGRAMS/empty"$'\nfiles: [ballast]'
    test "$(stat -c %s "image-$size.img")" -gt $((size << 30))
    add "$size GiB image" "${same[@]}" "$CORDON" run "image-$size.img"

    image "memory-$size" <<<"program: $PROGRAMS/empty"$'\n'"limits: {memory: ${size}GiB}"
    add "$size GiB of memory" "${same[@]}" "$CORDON" run "memory-$size.img"
done
measure 'An empty program, by image size and memory limit' 500
