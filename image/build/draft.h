/*
 * A file that appears whole or not at all. It has no name while it is written, where the file
 * system allows that. Otherwise it has a hidden one and a lock, and if its writer dies, the next
 * draft in that folder sweeps it away.
 */
#pragma once

#include "base/error.h"

struct draft {
    int folder; /* the caller's */
    int fd;     /* for reading and writing */
    char name[48];
    bool named;
};

bool draft_open(struct draft *draft, int folder, unsigned mode, struct error *error);
/* Puts the file in the place of `name`. It stays open. */
bool draft_commit(struct draft *draft, const char *name, struct error *error);
void draft_close(struct draft *draft);
