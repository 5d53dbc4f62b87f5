#include "devices/ram.h"

#include <string.h>

#include "base/alloc.h"
#include "guest/abi/machine.h"

void page_set_init(struct page_set *set, uint64_t limit)
{
    *set = (struct page_set){.bits = xcalloc(limit / 64 + 1, sizeof *set->bits)};
}

void page_set_add(struct page_set *set, uint64_t page)
{
    if (set->bits[page / 64] >> page % 64 & 1)
        return;
    set->bits[page / 64] |= 1ULL << page % 64;
    if (set->count == set->room) {
        set->room = MAX(2 * set->room, 1024);
        set->pages = xreallocarray(set->pages, set->room, sizeof *set->pages);
    }
    set->pages[set->count++] = (uint32_t)page;
    set->end = MAX(set->end, page + 1);
}

void page_set_clear(struct page_set *set)
{
    while (set->count > 0)
        set->bits[set->pages[--set->count] / 64] = 0;
}

void *ram_range(const struct ram *ram, uint64_t address, uint64_t size, bool writing)
{
    uint64_t offset = address - MACHINE_RAM_BASE;
    if (address < MACHINE_RAM_BASE || offset > ram->size)
        return NULL;
    /* Guard: range-of-ram */
    if (size > ram->size - offset)
        return NULL;
    if (writing && ram->written)
        for (uint64_t page = offset / RAM_PAGE; page * RAM_PAGE < offset + size; page++)
            page_set_add(ram->written, page);
    return ram->host + offset;
}

static bool advance(struct span *span, uint64_t size, char *out, const char *in)
{
    if (size > span->size)
        return false;
    span->size -= size;
    for (uint64_t done = 0, part; done < size; done += part) {
        struct iovec *first = span->pieces;
        part = MIN(first->iov_len, size - done);
        if (out)
            memcpy(out + done, first->iov_base, part);
        if (in)
            memcpy(first->iov_base, in + done, part);
        *first = (struct iovec){(char *)first->iov_base + part, first->iov_len - part};
        if (first->iov_len == 0) {
            span->pieces++;
            span->count--;
        }
    }
    return true;
}

bool span_take(struct span *span, void *bytes, uint64_t size)
{
    return advance(span, size, bytes, NULL);
}

bool span_put(struct span *span, const void *bytes, uint64_t size)
{
    return advance(span, size, NULL, bytes);
}

void span_truncate(struct span *span, uint64_t size)
{
    while (span->size > size) {
        struct iovec *last = &span->pieces[span->count - 1];
        uint64_t cut = MIN(last->iov_len, span->size - size);
        last->iov_len -= cut;
        span->size -= cut;
        if (last->iov_len == 0)
            span->count--;
    }
}
