/* Allocations that last as long as a build, lists of pointers, and paths as text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/macros.h"

struct list {
    void **items;
    size_t count;
};

void list_add(struct list *list, const void *item);
bool list_has_text(const struct list *list, const char *text);
void list_free(struct list *list);

/* {0} is an empty pool. */
struct pool {
    struct list blocks;
};

/* Takes over a block from malloc, and returns it. */
void *pool_keep(struct pool *pool, void *block);
void *pool_new(struct pool *pool, size_t size) __attribute__((returns_nonnull));
char *pool_printf(struct pool *pool, const char *format, ...) PRINTF_LIKE(2)
    __attribute__((returns_nonnull));
/* Adds the parts of `text` between any of the separators to the list, leaving out empty ones. */
void pool_split(struct pool *pool, const char *text, const char *separators, struct list *parts);
/* The same as a new list, which the pool owns. NULL is the empty text. */
struct list pool_words(struct pool *pool, const char *text, const char *separators);
void pool_free(struct pool *pool);

/* `path` itself if it is absolute, or else `path` under `folder`. */
const char *path_join(struct pool *pool, const char *folder, const char *path);
/* What comes before the last slash of an absolute path, and what comes after it. */
const char *path_folder(struct pool *pool, const char *path);
const char *path_name(const char *path);
/* An absolute path with no ".", ".." or spare slash, worked out from the text alone. */
const char *path_normal(struct pool *pool, const char *path);
