/*
 * One connection of the guest's, joined to one channel to the broker. Its main fiber carries bytes
 * toward the guest, and a second one, the sender, carries them away from it.
 */
#pragma once

#include "net/gateway/authority.h"
#include "net/gateway/link.h"

struct gateway {
    struct link link; /* first, so that its callbacks can get from it to the rest */
    struct authority authority;
    json_t *hosts;
    char last_refused[HOST_MAX + 1];
};

/* The main fiber of a struct link_connection. */
fiber_main session_serve;
