#!/bin/bash
# A native neighbour on one core, alone and beside a spinning task. Keeping 70% of its speed is 1.43
# times its time alone. Each command includes the task's start and end.

image spinner <<<$'program: /bin/busybox\nargs: [sh, -c, "echo; while :; do :; done"]'
core=$(taskset --cpu-list --pid $$ | sed 's/.*[ ,-]//')

cat >beside <<'END'
# beside [OPTION...]: runs the neighbour while the spinner runs with these options.
coproc { exec "$CORDON" run "$@" spinner.img; }
spinner=$COPROC_PID
read -r -u "${COPROC[0]}" && sh neighbour || exit
kill "$spinner"
wait "$spinner"
[ $? = 143 ]
END
cat >neighbour <<'END'
i=0
while [ $i -lt 300000 ]; do i=$((i + 1)); done
END

add alone taskset --cpu-list "$core" sh neighbour
add 'beside cpu: 25%' --against alone --within 1.43 \
    taskset --cpu-list "$core" bash beside --limit cpu=25%
add 'beside no limit' --against alone taskset --cpu-list "$core" bash beside
measure 'A neighbour on the same core' 3
