/*
 * The gateway or the broker, as a child process with a channel (net/launcher_protocol.h). Both meet
 * the guest's bytes, so neither is trusted: one that dies, stalls or talks nonsense ends the task.
 */
#pragma once

#include <jansson.h>

#include "base/process.h"
#include "launcher/task/life.h"

struct network_helper {
    struct life *life;
    const char *name;
    /*
     * Acts on a message, which may be NULL if it was no object. False if it breaks the protocol.
     * To keep the descriptor that came with it, set *fd to -1.
     */
    bool (*hear)(void *context, json_t *message, int *fd);
    void *context;

    struct process process;
    struct watch channel; /* it is polled for as long as the helper is up */
    bool ready;           /* `hear` sets it, and has a minute to do so */
};

/* `links` are its descriptors from NET_FD_EXCHANGES on. They are closed here once it has them. */
bool helper_start(struct network_helper *helper, const int *links, size_t link_count,
                  struct error *error);

static inline bool helper_is_up(const struct network_helper *helper)
{
    return helper->channel.events != 0;
}

/* Takes the reference to the message. `fd` goes with it, or is -1. A failure ends the task. */
bool helper_tell(struct network_helper *helper, json_t *message, int fd);

/* Whether it has work to do, even if it gets no CPU. False too if /proc does not say. */
bool helper_is_awake(const struct network_helper *helper);

/* It is not reaped, so its CPU time can still be read. */
void helper_kill(struct network_helper *helper);
