/* How a guest ends. */
#include "tests/proofs/models/format.h"

#include "devices/outcome.c"

/*
 * The first ending stands, whatever comes later.
 *
 * Without: `outcome_end: if (outcome->kind != OUTCOME_RUNNING)`
 */
void prove_first_ending_stands(void)
{
    struct outcome outcome = ANY(struct outcome);
    uint32_t before = outcome.kind;
    enum outcome_kind kind = any_between(OUTCOME_EXITED, OUTCOME_KINDS - 1);

    if (any_bool())
        outcome_end(&outcome, kind, ANY(uint32_t));
    else
        outcome_explain(&outcome, kind, "%d", ANY(int));

    CLAIM(outcome.kind == (before == OUTCOME_RUNNING ? kind : before), "the first ending stands");
}
