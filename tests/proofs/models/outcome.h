/* The contract of devices/outcome.c: the first ending stands. The reason's words are left out. */
#pragma once

#include "devices/outcome.h"
#include "tests/proofs/proof.h"

void outcome_end(struct outcome *outcome, enum outcome_kind kind, uint32_t code)
{
    REQUIRE(kind > OUTCOME_RUNNING && kind < OUTCOME_KINDS);
    if (outcome->kind != OUTCOME_RUNNING)
        return;
    outcome->kind = kind;
    outcome->code = code;
}

void outcome_explain(struct outcome *outcome, enum outcome_kind kind, const char *format, ...)
{
    outcome_end(outcome, kind, 0);
}

static inline void make_any_outcome(struct outcome *outcome)
{
    outcome->kind = (uint32_t)any_up_to(OUTCOME_KINDS - 1);
    outcome->output_bytes = any_up_to(COUNT_MAX);
    outcome->disk_read_bytes = any_up_to(COUNT_MAX);
    outcome->disk_written_bytes = any_up_to(COUNT_MAX);
    outcome->net_sent_bytes = any_up_to(COUNT_MAX);
    outcome->net_received_bytes = any_up_to(COUNT_MAX);
    outcome->exits = any_up_to(COUNT_MAX);
}
