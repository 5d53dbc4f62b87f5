/* A radix tree, only as tall as its largest key needs. */
#include "guest/fs/index.h"

#include "guest/mm/heap.h"

#define FAN_BITS 6
#define FAN      (1U << FAN_BITS)

/* How many keys lie under a slot of that height. */
static u64 span(unsigned height)
{
    return 1UL << (height * FAN_BITS);
}

static unsigned digit(u64 key, unsigned height)
{
    return (key >> ((height - 1) * FAN_BITS)) % FAN;
}

static u64 *children(u64 value)
{
    return (u64 *)value;
}

static u64 new_node(void)
{
    return (u64)kalloc(FAN * sizeof(u64));
}

u64 index_get(const struct index *index, u64 key)
{
    u64 value = key < span(index->height) ? index->root : 0;
    for (unsigned height = index->height; height && value; height--)
        value = children(value)[digit(key, height)];
    return value;
}

u64 *index_slot(struct index *index, u64 key)
{
    assert(key < INDEX_END);
    while (key >= span(index->height)) {
        if (index->root) {
            u64 node = new_node();
            children(node)[0] = index->root;
            index->root = node;
        }
        index->height++;
    }
    u64 *slot = &index->root;
    for (unsigned height = index->height; height; height--) {
        if (!*slot)
            *slot = new_node();
        slot = &children(*slot)[digit(key, height)];
    }
    return slot;
}

/* Moves `*key` past the slot's span if it finds nothing there. */
static u64 *next_under(u64 *slot, unsigned height, u64 *key)
{
    u64 end = align_down(*key, span(height)) + span(height);
    if (*slot && !height)
        return slot;
    while (*slot && *key < end) {
        u64 *found = next_under(&children(*slot)[digit(*key, height)], height - 1, key);
        if (found)
            return found;
    }
    *key = end;
    return NULL;
}

u64 *index_next(struct index *index, u64 *key)
{
    return *key < span(index->height) ? next_under(&index->root, index->height, key) : NULL;
}

/* Keys come and go in runs, so if any is left, one is probably just after the one that went. */
static bool is_empty(const u64 *node, unsigned emptied)
{
    for (unsigned i = 1; i <= FAN; i++)
        if (node[(emptied + i) % FAN])
            return false;
    return true;
}

static void remove_under(u64 *slot, unsigned height, u64 key)
{
    if (*slot && height) {
        u64 *node = children(*slot);
        remove_under(&node[digit(key, height)], height - 1, key);
        if (!is_empty(node, digit(key, height)))
            return;
        kfree(node);
    }
    *slot = 0;
}

void index_remove(struct index *index, u64 key)
{
    if (key < span(index->height))
        remove_under(&index->root, index->height, key);
}

static void free_under(u64 value, unsigned height)
{
    if (!value || !height)
        return;
    for (unsigned i = 0; i < FAN; i++)
        free_under(children(value)[i], height - 1);
    kfree(children(value));
}

void index_clear(struct index *index)
{
    free_under(index->root, index->height);
    *index = (struct index){0};
}
