#!/bin/bash
# Compute-bound work, start-up included. 95% of native speed is 1.053 times native time.

compare() {
    add "$1, native" "${@:3}"
    add "$1, cordon" --against "$1, native" --within 1.053 "$CORDON" run "$2.img" -- "${@:4}"
}

image compute <<<"program: $PROGRAMS/compute"
image python <<<$'program: /usr/bin/python3\nfiles: [/usr/lib/python3.11]'
compare arithmetic compute "$PROGRAMS/compute" arithmetic
compare 'sorting 32 MiB' compute "$PROGRAMS/compute" sort
compare 'a Python loop' python /usr/bin/python3 -c 'print(sum(i * i % 7 for i in range(40000000)))'
measure 'Compute-bound work' 5
