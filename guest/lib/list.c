#include "guest/lib/list.h"

void list_insert_after(struct list *list, struct link *before, struct link *link)
{
    struct link **slot = before ? &before->next : &list->first;
    link->previous = before;
    link->next = *slot;
    *slot = link;
    if (link->next)
        link->next->previous = link;
    else
        list->last = link;
}

void list_append(struct list *list, struct link *link)
{
    list_insert_after(list, list->last, link);
}

void list_remove(struct list *list, struct link *link)
{
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    *link = (struct link){0};
}
