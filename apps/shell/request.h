/* A request's fields, with its user looked up and its paths made absolute. */
#pragma once

#include "apps/shell/channel.h"
#include "apps/shell/user.h"

struct request {
    struct channel *channel;
    uint32_t detail;
    uint64_t value;

    const struct user *user; /* NULL for the shell's own */
    char *folder;
    char *path, *target; /* NULL if they were not given */
};

/*
 * Serves the request that has opened this channel. By the time it returns, the channel has either
 * ended or been given its descriptors and hooks.
 */
void request_serve(struct channel *channel, uint32_t detail, uint64_t value);

/* The text of the next field of that kind after `previous`, which is NULL at first; or NULL. */
const char *request_field(const struct channel *channel, enum shell_field kind,
                          const char *previous);

/* Ends the channel with errno, and the request's path. */
void request_fail(const struct request *request);
