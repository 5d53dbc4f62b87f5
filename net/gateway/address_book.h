/*
 * Which name has which address. A name gets an address when it is first asked for, and keeps it for
 * good: a program may remember an address for any length of time, even across a checkpoint, and
 * must never reach another server with it.
 *
 * So the book is also kept as text (net/launcher_protocol.h), which a checkpoint carries to the
 * next gateway. Addresses are in host order.
 */
#pragma once

#include <stdint.h>

#include "net/launcher_protocol.h"

/* {0} is an empty book that keeps no text. One lasts as long as the gateway, so nothing frees it.
 */
struct address_book {
    /* Line N has the address NET_NAMES_BASE + N. It is NULL if that is retired. */
    char *names[NET_BOOK_LINES_MAX];
    size_t line_count;
    size_t name_count;

    char *text; /* NET_BOOK_SIZE bytes, or NULL */
    size_t text_size;
};

/*
 * Fills an empty book from NET_BOOK_SIZE bytes, and from then on adds to them. They may come from a
 * stranger's checkpoint: a line that is no name gives its address to nobody.
 */
void address_book_open(struct address_book *book, char *text);

/* The address of a name of up to HOST_MAX characters, or 0 if it has none and none is left. */
uint32_t address_book_assign(struct address_book *book, const char *name);

/* The name that has this address, or NULL. */
const char *address_book_name(const struct address_book *book, uint32_t address);
