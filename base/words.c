#include "base/words.h"

#include <string.h>

#include "base/alloc.h"

void words_add(struct words *words, const char *word)
{
    words->items = xreallocarray(words->items, words->count + 2, sizeof *words->items);
    words->items[words->count++] = word;
    words->items[words->count] = NULL;
}

void words_add_all(struct words *words, const char *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words_add(words, items[i]);
}

const char *pairs_find(const char *const *pairs, size_t count, const char *name)
{
    size_t length = strcspn(name, "=");
    for (size_t i = 0; i < count; i++)
        if (strcspn(pairs[i], "=") == length && memcmp(pairs[i], name, length) == 0)
            return pairs[i];
    return NULL;
}
