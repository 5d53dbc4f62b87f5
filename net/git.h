/* What plans need to know of git over HTTP: gitprotocol-http(5). */
#pragma once

#include "net/piece.h"

#define GIT_PUSH_SERVICE "/git-receive-pack"

static inline bool git_is_push(const char *target)
{
    size_t size = strcspn(target, "?");
    size_t length = strlen(GIT_PUSH_SERVICE);

    return size >= length && strncmp(target + size - length, GIT_PUSH_SERVICE, length) == 0;
}

/*
 * Before a push that is larger than its buffer, 1 MiB by default, git sends an empty one to learn
 * whether it must log in. It goes on only if that succeeds.
 */
static inline bool git_is_probe(const char *target, struct piece body)
{
    return git_is_push(target) && body.size == 4 && memcmp(body.data, "0000", 4) == 0;
}
