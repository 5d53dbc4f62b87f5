/* Proofs that are wrong on purpose. The runner must reject each, and for the right reason. */
#include "tests/proofs/models/ram.h"

#include "devices/outcome.c"

/*
 * Rejected: no run gets to
 * Without: `outcome->code = code;`
 */
void prove_with_assumptions_that_exclude_everything(void)
{
    uint8_t number = ANY(uint8_t);
    ASSUME(number > 255);

    CLAIM(false, "anything at all");
}

/*
 * Rejected: no run gets to
 * Without: `outcome->code = code;`
 */
void prove_with_one_claim_out_of_reach(void)
{
    uint8_t number = ANY(uint8_t);

    CLAIM(number <= 255, "a byte is a byte");
    if (number > 255)
        CLAIM(false, "anything at all");
}

/*
 * Rejected: it still holds
 * Without: `outcome->code = code;`
 */
void prove_without_resting_on_its_guard(void)
{
    struct outcome outcome = {0};

    outcome_end(&outcome, OUTCOME_EXITED, 1);

    CLAIM(outcome.kind == OUTCOME_EXITED, "it has ended");
}

/*
 * Rejected: index within its array
 * Without: `outcome->code = code;`
 */
void prove_with_an_index_into_the_next_member(void)
{
    struct outcome *outcome = &(struct outcome){0};

    outcome->reason[any_up_to(sizeof outcome->reason)] = 'x';

    PROBE("it returns");
}

/*
 * Rejected: a plain read of guest memory
 * Without: `outcome->code = code;`
 */
void prove_as_if_guest_memory_stood_still(void)
{
    const uint8_t *bytes = guest_bytes(1);
    uint8_t first = *bytes;

    CLAIM(*bytes == first, "two reads agree");
}
