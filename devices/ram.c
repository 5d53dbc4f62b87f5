#include "devices/ram.h"

#include <string.h>

#include "base/alloc.h"
#include "guest/abi/machine.h"

#define BITS_PER_WORD 64

void page_set_init(struct page_set *set, uint64_t limit)
{
    *set = (struct page_set){.bits = xcalloc(limit / BITS_PER_WORD + 1, sizeof *set->bits)};
}

void page_set_add(struct page_set *set, uint64_t page)
{
    uint64_t *word = &set->bits[page / BITS_PER_WORD];
    uint64_t bit = 1ULL << (page % BITS_PER_WORD);
    if (*word & bit)
        return;
    *word |= bit;

    if (set->count == set->room) {
        set->room = MAX(2 * set->room, 1024);
        set->pages = xreallocarray(set->pages, set->room, sizeof *set->pages);
    }
    set->pages[set->count++] = (uint32_t)page;
    set->end = MAX(set->end, page + 1);
}

void page_set_clear(struct page_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        set->bits[set->pages[i] / BITS_PER_WORD] = 0;
    set->count = 0;
}

/* Every guest address that the monitor follows has come through here. */
void *ram_range(const struct ram *ram, uint64_t address, uint64_t size, bool writing)
{
    if (address < MACHINE_RAM_BASE)
        return NULL;

    /* By subtraction, since the guest can choose an address and a size whose sum overflows. */
    uint64_t offset = address - MACHINE_RAM_BASE;
    if (offset > ram->size)
        return NULL;
    /* Guard: range-of-ram */
    if (size > ram->size - offset)
        return NULL;

    /* KVM logs only the CPU's writes, so a checkpoint learns of the devices' from here. */
    if (writing && ram->written) {
        for (uint64_t page = offset / RAM_PAGE; page * RAM_PAGE < offset + size; page++)
            page_set_add(ram->written, page);
    }
    return ram->host + offset;
}

/* Takes the first piece, or `most` bytes of it, off a span that is not empty. */
static struct iovec take_piece(struct span *span, uint64_t most)
{
    struct iovec *first = span->pieces;
    struct iovec taken = {first->iov_base, MIN(first->iov_len, most)};

    first->iov_base = (char *)first->iov_base + taken.iov_len;
    first->iov_len -= taken.iov_len;
    span->size -= taken.iov_len;
    if (first->iov_len == 0) {
        span->pieces++;
        span->count--;
    }
    return taken;
}

bool span_take(struct span *span, void *bytes, uint64_t size)
{
    if (size > span->size)
        return false;

    for (uint64_t done = 0; done < size;) {
        struct iovec piece = take_piece(span, size - done);
        if (bytes)
            memcpy((char *)bytes + done, piece.iov_base, piece.iov_len);
        done += piece.iov_len;
    }
    return true;
}

bool span_put(struct span *span, const void *bytes, uint64_t size)
{
    if (size > span->size)
        return false;

    for (uint64_t done = 0; done < size;) {
        struct iovec piece = take_piece(span, size - done);
        memcpy(piece.iov_base, (const char *)bytes + done, piece.iov_len);
        done += piece.iov_len;
    }
    return true;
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
