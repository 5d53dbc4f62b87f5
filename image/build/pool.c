#include "image/build/pool.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"

void list_add(struct list *list, const void *item)
{
    if ((list->count & (list->count - 1)) == 0) /* the room is the next power of two */
        list->items = xreallocarray(list->items, MAX(1, 2 * list->count), sizeof(void *));
    list->items[list->count++] = (void *)item;
}

bool list_has_text(const struct list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

void list_free(struct list *list)
{
    free(list->items);
    *list = (struct list){0};
}

void *pool_keep(struct pool *pool, void *block)
{
    list_add(&pool->blocks, block);
    return block;
}

void *pool_new(struct pool *pool, size_t size)
{
    return pool_keep(pool, xcalloc(1, size));
}

char *pool_printf(struct pool *pool, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return pool_keep(pool, text.data);
}

void pool_split(struct pool *pool, const char *text, const char *separators, struct list *parts)
{
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        list_add(parts, pool_keep(pool, xstrndup(text, length)));
        text += length;
    }
}

struct list pool_words(struct pool *pool, const char *text, const char *separators)
{
    struct list words = {0};
    if (text)
        pool_split(pool, text, separators, &words);
    pool_keep(pool, words.items);
    return words;
}

void pool_free(struct pool *pool)
{
    for (size_t i = 0; i < pool->blocks.count; i++)
        free(pool->blocks.items[i]);
    list_free(&pool->blocks);
}

const char *path_join(struct pool *pool, const char *folder, const char *path)
{
    if (path[0] == '/')
        return path;
    return pool_printf(pool, "%s/%s", strcmp(folder, "/") == 0 ? "" : folder, path);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_folder(struct pool *pool, const char *path)
{
    size_t length = (size_t)(path_name(path) - path);
    return length > 1 ? pool_keep(pool, xstrndup(path, length - 1)) : "/";
}

const char *path_normal(struct pool *pool, const char *path)
{
    struct list names = {0};
    pool_split(pool, path, "/", &names);
    const char *normal = "/";
    for (size_t i = 0; i < names.count; i++) {
        if (strcmp(names.items[i], "..") == 0)
            normal = path_folder(pool, normal);
        else if (strcmp(names.items[i], ".") != 0)
            normal = path_join(pool, normal, names.items[i]);
    }
    list_free(&names);
    return normal;
}
