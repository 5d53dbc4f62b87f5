/* A guest's last run, in which it only sends its files. */
#include "tests/proofs/models/monitor.h"

#include "vmm/last_run.c"

int ppoll(struct pollfd *watches, nfds_t count, const struct timespec *timeout, const sigset_t *set)
{
    watches[0].revents = ANY(short);
    return ANY(int);
}

/*
 * From any state, the guest loses its streams and its network, and the machine stays sound.
 *
 * Without: `cut_off(machine);`
 * Mutant: `console->is_muted = true;` -> `console->kind = &(struct virtio_kind){0};`
 */
void prove_cutting_off(void)
{
    make_any_machine();
    struct last_run last_run = {.state = any_up_to(LAST_RUN_AWAITED)};
    struct stepping stepping = {0};
    if (has_resume_page && any_bool())
        stepping.history = (struct history){.machine = &machine, .step_count = ANY(uint8_t)};
    struct monitor_handover request = ANY(struct monitor_handover);

    last_run_is_awaited(&last_run, &machine, &stepping);
    last_run_begin(&last_run, &machine, &stepping, &request);

    CLAIM(stdio_device.is_muted && stderr_device.is_muted, "the streams are gone");
    if (grant_device.kind == &any_net_kind)
        CLAIM(grant_device.held[VIRTIO_RECEIVE] && grant_device.held[VIRTIO_TRANSMIT],
              "the network is held");
    CLAIM(machine_is_sound(), "the machine is sound");
}
