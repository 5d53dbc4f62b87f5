/* The scratch disk, whose file comes when the guest first asks for it. */
#include "tests/proofs/models/monitor.h"

#include "vmm/scratch.c"

static unsigned requests;

bool channel_send(int channel, uint32_t type, const void *data, size_t size)
{
    requests++;
    return any_bool();
}

/*
 * The guest can make the monitor ask only once, and only descriptors that came are used.
 *
 * Without: `scratch->was_asked_for = true;`
 * Mutant: `if (count > SCRATCH_OVERFLOW_FILE)` -> `if (count > SCRATCH_DISK_FILE)`
 */
void prove_asking(void)
{
    make_any_machine();
    if (any_bool())
        machine.scratch.device = NULL;
    size_t count = any_up_to(SCRATCH_FILES);

    scratch_is_awaited(&machine.scratch);
    scratch_is_awaited(&machine.scratch);
    scratch_attach(&machine.scratch, any_bytes(count * sizeof(int)), count);

    CLAIM(requests <= 1, "the launcher is asked at most once");
}
