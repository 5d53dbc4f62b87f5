/*
 * `cordon-build advise [spec PATH | program NAME | container REFERENCE PROGRAM]`, which the
 * launcher runs once a task has ended. It says which of the host's files the task lacked. With
 * arguments, it also proposes the spec that the task would have needed.
 *
 * The facts are one JSON object:
 *   limit    the name of the one that ended the task, if any did
 *   limits   memory, time, output and cpu_time as they were in force: bytes and milliseconds
 *   denials  the broker's notices of denied requests
 */
#pragma once

#define ADVICE_COMMAND "advise"

enum {
    ADVICE_FD_FACTS,
    ADVICE_FD_SPEC,    /* takes the proposal */
    ADVICE_FD_NOTICES, /* takes lines for the operator, or the reason for a failure */
    ADVICE_FD_HINTS,   /* the guest's: guest/abi/hints.h */
    ADVICE_FD_IMAGE,
    ADVICE_FD_COUNT,
};
