/*
 * The client's side of cordon:shell's protocol (apps/shell/protocol.h), for `cordon mcp` and
 * `cordon serve`. It does no I/O: the caller writes `out` to the task's stdin, and passes what
 * comes from its stdout to shell_receive.
 *
 * The shell is hostile. Every event that shell_next gives has been checked: it is for an open
 * channel, is of a kind that the channel's request can give, and was within its credit. Its strings
 * end inside its payload. What they say is still the guest's word.
 *
 *   start, or after a rollback   shell_greet(link, true), and wait for SHELL_READY
 *   a checkpoint                 shell_freeze, wait for SHELL_FREEZE, take it, shell_greet(link,
 * false)
 *
 * Across a checkpoint all channels go on, and what is sent meanwhile is held back until
 * SHELL_READY.
 */
#pragma once

#include <stdbool.h>

#include "apps/shell/protocol.h"
#include "base/buffer.h"

#define SHELL_CHANNELS_MAX 4096
#define SHELL_CREDIT_MAX   (1 << 20)  /* what one channel may have on its way to the client */
#define SHELL_STALE_MAX    (16 << 20) /* output that is skipped before the echo of a hello */

enum shell_state {
    SHELL_STATE_FROZEN,
    SHELL_STATE_GREETING, /* it skips output, up to the echo */
    SHELL_STATE_LISTING,
    SHELL_STATE_RUNNING,
    SHELL_STATE_FREEZING,
    SHELL_STATE_BROKEN, /* until the next shell_greet of a restored shell */
};

struct shell_channel {
    uint32_t number;
    enum shell_type type;
    int64_t credit;
    uint64_t in_window;
    bool is_paused;
    bool is_closed; /* its events are dropped, until its end */
    void *context;
};

/* {0} is a link to a shell that is frozen, as a new one is. */
struct shell_link {
    struct buffer out; /* the caller writes this, and consumes what it has written */
    enum shell_state state;
    const char *fault; /* in SHELL_STATE_BROKEN: what the shell did wrong */

    /* The rest is private. */
    struct buffer in, held;
    size_t parsed, skipped;
    uint8_t nonce[SHELL_NONCE_SIZE];
    bool is_restored;
    struct shell_channel *channels;
    size_t channel_count;
    uint32_t last_number;
};

/* Members that a request does not take are zero. Lists end with NULL. */
struct shell_request {
    enum shell_type type;
    uint32_t detail;
    uint64_t value;
    const char *const *arguments, *const *variables;
    const char *path, *target, *folder, *user, *note;
    void *context; /* for its events */
};

/* It lasts until the next call of shell_receive or shell_greet. */
struct shell_event {
    enum shell_type type;
    uint32_t channel;
    void *context;
    uint32_t detail;
    uint64_t value;
    const char *bytes; /* the payload. No NUL need follow it. */
    size_t size;

    /* For SHELL_ENTRY */
    struct shell_entry entry;
    const char *name, *target, *owner, *group;
};

void shell_link_free(struct shell_link *link);

/*
 * Thaws the shell. `is_restored` is for one that is new, resumed or rolled back. The link then
 * forgets its channels with no event, and empties `out`. Each command that the shell has gives
 * SHELL_LISTED and SHELL_OPENED, and is open again; its other channels are closed. Open no channel
 * until SHELL_READY.
 */
void shell_greet(struct shell_link *link, bool is_restored);
/* Only in SHELL_STATE_RUNNING. */
void shell_freeze(struct shell_link *link);

/* Returns the channel's number, or 0 if the request is over 1 MiB or too many channels are open. */
uint32_t shell_open(struct shell_link *link, const struct shell_request *request);

/* These do nothing for a channel that has ended. */

/* How much shell_write will take. SHELL_TAKEN says that it has grown. */
size_t shell_room(const struct shell_link *link, uint32_t number);
/* Returns how much it took. */
size_t shell_write(struct shell_link *link, uint32_t number, const void *bytes, size_t size);
void shell_end_input(struct shell_link *link, uint32_t number);
void shell_signal(struct shell_link *link, uint32_t number, int signal);
void shell_resize(struct shell_link *link, uint32_t number, uint16_t rows, uint16_t columns);
/* A paused channel gets no more credit, so at most SHELL_CREDIT_MAX and a frame still come. */
void shell_pause(struct shell_link *link, uint32_t number, bool is_paused);
/* For a channel that SHELL_LISTED has given. */
void shell_set_context(struct shell_link *link, uint32_t number, void *context);
/* Abandons it, and kills a command. It gives no more events, not even SHELL_END. */
void shell_close(struct shell_link *link, uint32_t number);

/* Takes output of the task's. Call shell_next until it is false, before giving more. */
void shell_receive(struct shell_link *link, const void *bytes, size_t size);
/* False if there is no event yet, or the link is broken. */
bool shell_next(struct shell_link *link, struct shell_event *event);

/* In a SHELL_LISTED event, the text of the next such field after `previous`, or NULL. */
const char *shell_listed_field(const struct shell_event *event, enum shell_field kind,
                               const char *previous);
