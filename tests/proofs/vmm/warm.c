/* Making a warm start, and starting from one. */
#include "tests/proofs/models/clock.h"
#include "tests/proofs/models/monitor.h"

#include "vmm/checkpoint/warm.c"

static struct warm warm;

static bool holds_task_data(void)
{
    unsigned common = stdio_device.held[VIRTIO_RECEIVE] & grant_device.held[VIRTIO_RECEIVE] &
                      grant_device.held[VIRTIO_TRANSMIT] & scratch_device.held[0];
    return common & HELD_FOR_WARM_START;
}

bool saved_write(struct machine *saved, int fd, const struct buffer output[2], struct error *set)
{
    CLAIM(holds_task_data(), "a warm start is written only while the task's data is held back");
    return contract_saved_write(saved, fd, output, set);
}

struct digest sha256_of(const void *bytes, size_t size)
{
    REQUIRE(is_readable(bytes, size));
    return ANY(struct digest);
}

bool say_with(bool (*put)(int fd, const void *bytes, size_t size), const char *format, ...)
{
    return true;
}

/*
 * No device gives the guest a byte of its task until the file has been written and closed.
 *
 * Without: `hold_task_data(bus, true);`
 * Without: `close_fd(&warm->file);`
 */
void prove_making(void)
{
    make_any_machine();
    machine.resumable = true;
    struct monitor_checkpoints checkpoints = ANY(struct monitor_checkpoints);
    if (!warm_boot(&warm, &machine, &checkpoints, &error))
        return;

    let_guest_act();
    for (size_t i = 0; i < ARRAY_COUNT(warm.output); i++) {
        warm.output[i].size = any_up_to(CONSOLE_TRANSCRIPT_MAX + 1);
        warm.output[i].data = any_bytes(warm.output[i].size);
    }
    warm_watch(&warm, &machine);

    CLAIM(holds_task_data() || warm.file == -1, "the data is held, or the file is closed");
    CLAIM(machine_is_sound(), "the machine is sound");
}

/*
 * Output is repeated only from a file that has loaded.
 *
 * Mutant: `if (!saved_load(machine, checkpoints, warm->output, error))` -> `if (0)`
 */
void prove_starting(void)
{
    make_any_machine();

    if (warm_start(&warm, &machine, &(struct monitor_checkpoints){0}, &error))
        CLAIM(machine_is_sound(), "the machine is sound after a warm start");
}
