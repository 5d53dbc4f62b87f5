#include "launcher/task/life.h"

bool life_turn(struct life *life)
{
    if (!life_has_ended(life))
        loop_turn(&life->loop);
    return !life_has_ended(life);
}

bool life_await(struct life *life, const bool *flag)
{
    while (!*flag && !life_has_ended(life))
        loop_turn(&life->loop);
    return !life_has_ended(life);
}

void life_end(struct life *life, struct ending ending)
{
    if (!life_has_ended(life))
        life->ending = ending;
}

void life_fail(struct life *life, const struct error *error)
{
    enum ended_by by = life->booted ? ENDED_BY_FAILURE : ENDED_BY_REFUSAL;
    life_end(life, (struct ending){.by = by, .status = STATUS_REFUSED, .message = *error});
}
