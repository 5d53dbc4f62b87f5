/* Intrusive doubly linked lists. A zeroed list is empty. */
#pragma once

#include "guest/lib/types.h"

struct link {
    struct link *next, *previous;
};

struct list {
    struct link *first, *last;
};

/* Puts `link` after `before`, or first if that is NULL. */
void list_insert_after(struct list *list, struct link *before, struct link *link);
void list_append(struct list *list, struct link *link);
void list_remove(struct list *list, struct link *link);

static inline bool list_empty(const struct list *list)
{
    return !list->first;
}

static inline void *list_owner(struct link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* These give NULL past the end. */
#define list_item(link, type, member)  ((type *)list_owner(link, offsetof(type, member)))
#define list_first(list, type, member) list_item((list)->first, type, member)
#define list_next(item, member)        list_item((item)->member.next, typeof(*(item)), member)

/* Declares `item`. The body may remove or free it, but not the one after it. */
#define list_for_each(item, list, type, member)                                                    \
    for (typeof(type) *(item) = list_first(list, type, member), *item##_next = NULL;               \
         (item) && (item##_next = list_next(item, member), true); (item) = item##_next)
