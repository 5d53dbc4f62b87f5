/*
 * The gateway's address book (net/launcher_protocol.h), on its way into and out of checkpoints. The
 * names in it are the guest's, and the launcher only copies them.
 */
#pragma once

#include "policy/table.h"

/* The member of a checkpoint's network state that holds the book. */
#define ADDRESSES_MEMBER "addresses"

/*
 * Returns the file of a new book, or -1 with errno. `state` is the network's in the checkpoint that
 * is resumed, or NULL.
 */
int addresses_open(const struct table *table, const json_t *state);

/* Adds the book, as it is now, to the network's state. False with errno. */
bool addresses_save(int book, json_t *state);
