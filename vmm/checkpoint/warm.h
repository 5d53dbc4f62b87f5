/*
 * Warm starts. One is cut from an ordinary run, at the last moment at which the guest can know
 * nothing of its task: stdin and every grant's devices are held from the start, and the checkpoint
 * is written when the guest waits for the one or notifies one of the others. No promise of the
 * guest's is involved. That run then goes on as a later one will, by being told it was restored.
 */
#pragma once

#include "vmm/checkpoint/saved.h"

struct warm {
    bool making;
    bool on_trial; /* the guest ends at the cut, and nothing is saved */
    int file;
    struct buffer output[2]; /* which each later run repeats */
};

/* Boots a guest to make one of, or on trial. warm_watch follows every turn, while `making`. */
bool warm_boot(struct warm *warm, struct machine *machine,
               const struct monitor_checkpoints *checkpoints, struct error *error);
void warm_watch(struct warm *warm, struct machine *machine);

/* Takes the place of machine_boot. */
bool warm_start(struct warm *warm, struct machine *machine,
                const struct monitor_checkpoints *checkpoints, struct error *error);
