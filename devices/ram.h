/* The guest's RAM as devices reach it: checked ranges, runs of them, and what they have written. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#define RAM_PAGE 4096ULL

/* A set of page numbers. Listing and emptying it cost by its members, not by its range. */
struct page_set {
    uint64_t *bits;
    uint32_t *pages;
    size_t count, room;
    uint64_t end; /* above every page that has ever been a member */
};

/* For pages below `limit`. */
void page_set_init(struct page_set *set, uint64_t limit);
void page_set_add(struct page_set *set, uint64_t page);
void page_set_clear(struct page_set *set);

struct ram {
    uint8_t *host; /* where MACHINE_RAM_BASE is mapped */
    uint64_t size;
    struct page_set *written; /* if not NULL, gets each page that is given out for writing */
};

/*
 * The one way from a guest-physical range to a host pointer: NULL unless all of it is RAM. What it
 * points to is the guest's, so copy a value before checking it.
 */
void *ram_range(const struct ram *ram, uint64_t address, uint64_t size, bool writing);

/* A run of bytes that lies in pieces, as a descriptor chain's does. */
struct span {
    struct iovec *pieces; /* none is empty */
    int count;
    uint64_t size;
};

/*
 * These copy out of or into the front, and move past it. They are false, with nothing done, if the
 * span is too short. To only move on, take into NULL.
 */
bool span_take(struct span *span, void *bytes, uint64_t size);
bool span_put(struct span *span, const void *bytes, uint64_t size);

/* Drops all but the first `size` bytes. */
void span_truncate(struct span *span, uint64_t size);
