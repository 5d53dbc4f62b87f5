/*
 * Connections that have yet to show a key or a token. Anyone who can reach the port can make them,
 * so each gets only a few seconds, and the oldest is cut when there are too many. A client with a
 * key is therefore never locked out by idle or trickling strangers.
 */
#pragma once

#include <stdint.h>

#include "clients/serve/thread.h"

#define DOOR_STRANGERS_MAX 512

struct door {
    pthread_mutex_t lock;
    struct stranger {
        int socket;
        uint64_t since;
    } strangers[DOOR_STRANGERS_MAX]; /* the oldest first */
    size_t count;
};

void door_add(struct door *door, int socket);
/* For a connection that has proved itself, or is about to be closed. */
void door_remove(struct door *door, int socket);
/* Cuts those whose time is up. */
void door_sweep(struct door *door);
