/*
 * The user's private folders, and the keys kept there (docs/audit.md): one owner-only file of
 * random bytes for each purpose, made on first use. Reading one needs no cryptography library.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* The keys, by the names of their files. */
#define KEY_IDENTITY   "identity"   /* signs JWTs */
#define KEY_RECEIPT    "receipt"    /* signs receipts */
#define KEY_CHECKPOINT "checkpoint" /* authenticates checkpoints, as an HMAC key */

struct key {
    uint8_t bytes[32];
};

/* The caller wipes the key, even after a failure: declare it with CLEANUP(key_wipe). */
bool key_load(const char *purpose, struct key *key, struct error *error);
void key_wipe(struct key *key);

/*
 * Returns the path of $XDG_STATE_HOME/cordon/NAME (by default under ~/.local/state), a folder that
 * it has made if need be and found to be the user's alone; or NULL. The caller frees it.
 */
char *state_folder(const char *name, struct error *error);

/* Opens such a folder in $XDG_CACHE_HOME (by default ~/.cache). -1 on failure. */
int cache_open_folder(const char *name, struct error *error);
