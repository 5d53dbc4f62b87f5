/* A growable list of strings that it does not own: arguments, variables or names. */
#pragma once

#include <stddef.h>

/* {0} is an empty list. Once it has a word, items[count] is NULL. Release `items` with free. */
struct words {
    const char **items;
    size_t count;
};

void words_add(struct words *words, const char *word);
void words_add_all(struct words *words, const char *const *items, size_t count);

/* The item that has this name, or NULL. Either may be a bare NAME, or NAME=VALUE. */
const char *pairs_find(const char *const *pairs, size_t count, const char *name);
