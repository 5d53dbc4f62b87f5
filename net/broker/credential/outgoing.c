#include "net/broker/credential/outgoing.h"

#include <assert.h>

#include "base/alloc.h"
#include "net/broker/echo/secrets.h"

void outgoing_init(struct outgoing *outgoing, const struct head *head, const char *authority,
                   struct piece body)
{
    *outgoing = (struct outgoing){.body = body};
    outgoing->head.method = head->method;
    outgoing->head.target = head->target;
    outgoing->head.length = head->length;

    head_add(&outgoing->head, "Host", authority);
    for (size_t i = 0; i < head->count; i++)
        head_add(&outgoing->head, head->fields[i].name, head->fields[i].value);
}

const char *outgoing_keep(struct outgoing *outgoing, char *text)
{
    assert(outgoing->text_count < ARRAY_COUNT(outgoing->texts));
    outgoing->texts[outgoing->text_count++] = text;
    return text;
}

void outgoing_set(struct outgoing *outgoing, const char *name, const char *value)
{
    const char *copy = outgoing_keep(outgoing, xstrdup(value));
    head_remove(&outgoing->head, name);
    head_add(&outgoing->head, name, copy);
}

void outgoing_free(struct outgoing *outgoing)
{
    for (size_t i = 0; i < outgoing->text_count; i++)
        secret_wipe(&outgoing->texts[i]);
    outgoing->text_count = 0;
    buffer_free(&outgoing->body_copy);
}
