/* Frees what the gateway and the broker keep for as long as they live, so that tests leak nothing.
 */
#pragma once

#include <stdlib.h>

#include "net/broker/echo/secrets.h"
#include "net/gateway/address_book.h"

static inline void secrets_free(struct secrets *secrets)
{
    while (secrets->count)
        free(secrets->items[--secrets->count].text);
}

static inline void address_book_free(struct address_book *book)
{
    for (size_t i = 0; i < book->line_count; i++)
        free(book->names[i]);
    *book = (struct address_book){0};
}
