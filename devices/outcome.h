/* How a guest ended, and what it used. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

enum outcome_kind {
    OUTCOME_RUNNING,
    /* What the guest says, through the power-off register: in the order of POWER_*. */
    OUTCOME_EXITED,   /* `code` is the exit status */
    OUTCOME_SIGNALED, /* `code` is the signal */
    OUTCOME_OUT_OF_MEMORY,
    OUTCOME_MISSING,
    OUTCOME_CANNOT_RUN,
    /* What the host saw. */
    OUTCOME_CRASHED, /* the guest kernel failed, or broke the machine's rules: see `reason` */
    /* From here on no rollback helps. */
    OUTCOME_OUTPUT_LIMIT,
    OUTCOME_BROKEN_PIPE, /* nothing reads stdout or stderr any more: as SIGPIPE, and no message */
    OUTCOME_STOPPED,     /* by the launcher */
    OUTCOME_FAILED,      /* no KVM, a damaged image, a full disk and the like: see `reason` */
    OUTCOME_KINDS,
};

struct outcome {
    uint32_t kind;
    uint32_t code;
    char reason[512]; /* a sentence for say() */
    uint64_t output_bytes;
    uint64_t disk_read_bytes, disk_written_bytes;
    uint64_t net_sent_bytes, net_received_bytes;
    uint64_t exits; /* from the guest to the monitor */
};

/* The first ending stands. The macros are false, for `return outcome_crash(...)`. */
void outcome_end(struct outcome *outcome, enum outcome_kind kind, uint32_t code);
void outcome_explain(struct outcome *outcome, enum outcome_kind kind, const char *format, ...)
    PRINTF_LIKE(3);

#define outcome_crash(outcome, ...) (outcome_explain(outcome, OUTCOME_CRASHED, __VA_ARGS__), false)
#define outcome_fail(outcome, ...)  (outcome_explain(outcome, OUTCOME_FAILED, __VA_ARGS__), false)
