/*
 * What all requests share: descriptors whose bytes go to the client as its credit allows, and one
 * that takes the client's bytes. Each kind of request adds what starting and ending mean for it.
 */
#pragma once

#include "apps/shell/shell.h"

struct channel;

/* A descriptor that is read for the client. Its watch's fd is -1 if there is none, or no longer. */
struct outlet {
    struct watch watch;
    struct channel *channel;
};

/* A hook may end the channel. Any may be NULL. */
struct channel_hooks {
    /* In place of channel_relay, when there is credit and the outlet is readable. */
    void (*produce)(struct channel *channel, struct outlet *outlet);
    /* An outlet has been closed, after its end or an error. */
    void (*output_ended)(struct channel *channel, int error);
    /* The client's data has all been written, or cannot be. The inlet is closed afterwards. */
    void (*input_ended)(struct channel *channel, int error);
    /* Frees what `state` holds, before the descriptors are closed. It may not end the channel. */
    void (*release)(struct channel *channel);
};

struct channel {
    struct shell *shell;
    struct channel *next;
    uint32_t number;
    enum shell_type type;
    struct buffer request; /* its payload */
    bool has_ended;        /* it is freed between turns of the loop */

    int64_t credit;
    struct outlet outlets[2]; /* stdout and stderr */
    bool has_output_in_hand;  /* then `produce` waits for nothing but credit */

    struct watch inlet; /* with no descriptor, the client's data is dropped */
    struct queue input;
    bool input_is_complete;

    const struct channel_hooks *hooks;
    void *state; /* it is freed with the channel */
};

struct channel *channel_open(struct shell *shell, const struct shell_header *header,
                             const void *payload);
/* NULL if there is none, or it has ended. */
struct channel *channel_find(const struct shell *shell, uint32_t number);

/* Sends a frame that costs no credit, and has no payload. */
void channel_tell(struct channel *channel, enum shell_type type, uint64_t value);
/* Sends a frame that costs credit. */
void channel_give(struct channel *channel, enum shell_type type, uint32_t detail,
                  const void *payload, size_t size);
/* Relays one read of up to `most` bytes. Returns its size: 0 if there was nothing, or the end. */
size_t channel_relay(struct outlet *outlet, size_t most);

/* The client's SHELL_DATA and SHELL_EOF. */
void channel_take(struct channel *channel, const char *bytes, size_t size);
void channel_take_end(struct channel *channel);

/* Sends SHELL_END. `what` names what failed, or is NULL. */
void channel_end(struct channel *channel, int error, uint64_t value, const char *what);

/* Call before each turn. It frees the channels that have ended, and says what the rest wait for. */
void channels_prepare(struct shell *shell);
