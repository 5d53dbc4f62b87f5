/* Filling page tables from regions. */
#pragma once

#include <linux/mman.h>

#include "guest/mm/space.h"

enum access {
    ACCESS_READ = PROT_READ,
    ACCESS_WRITE = PROT_WRITE,
    ACCESS_EXECUTE = PROT_EXEC,
};

enum fault {
    FAULT_NONE,
    FAULT_UNMAPPED,
    FAULT_FORBIDDEN,
    FAULT_NO_DATA, /* past the end of a file, or of its quota */
};

/* Makes an access possible, if the region allows it. Never sleeps. */
enum fault space_fault(struct space *space, uaddr address, enum access access);

/* Gives the space its own copy of a readable page of a private region, whatever its protection. */
void space_unshare_page(struct space *space, uaddr address);

/*
 * Maps, for reading, the pages of a file's region that are in memory. With `reads_huge`, it first
 * reads the huge pages that fit in the region.
 */
void space_map_cached(struct space *space, const struct region *region, bool reads_huge);
/* Copies those of a private region. With `may_take`, a page that no one else uses just moves. */
void space_copy_cached(struct space *space, const struct region *region, bool may_take);

/* For reclaim: unmaps the anonymous pages that were mapped ahead and have not been used. */
void space_release_unused_pages(struct space *space);
/* For a process that is killed for its memory: unmaps everything, and fails every later fault. */
void space_condemn(struct space *space);

/* Brings in what it can of a range within one region, ahead of any fault. */
void space_populate(struct space *space, uaddr start, uaddr end);
