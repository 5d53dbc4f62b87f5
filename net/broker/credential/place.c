#include "net/broker/credential/place.h"

#include "policy/parameters.h"

bool credential_uses_header(const struct credential *form, const char *name)
{
    for (size_t i = 0; i < form->header_count; i++)
        if (header_name_resembles(name, form->headers[i].name))
            return true;
    return form->header && header_name_resembles(name, form->header);
}

void credential_clear_headers(const struct credential *form, struct head *head)
{
    if (form->kind == CREDENTIAL_NONE)
        return;

    if (form->header)
        head_remove(head, form->header);
    for (size_t i = 0; i < form->header_count; i++)
        head_remove(head, form->headers[i].name);

    /* An echo can be masked only in what is not compressed. */
    head_remove(head, "Accept-Encoding");
    head_remove(head, "Grpc-Accept-Encoding");
    head_remove(head, "Sec-WebSocket-Extensions");
}

static bool part_mentions(const char *part, size_t size, const char *name)
{
    CLEANUP(parameters_free) struct parameters list = {0};
    parameters_parse(&list, part, size);
    return parameters_mention(&list, name);
}

void credential_clear_query(const struct credential *form, char *target)
{
    char *mark = strchr(target, '?');
    if (form->kind != CREDENTIAL_QUERY || !mark)
        return;

    /* Each part is taken with the "?" or "&" before it. */
    char *kept_end = mark;
    for (const char *at = mark; *at;) {
        size_t size = 1 + strcspn(at + 1, "&");
        if (!part_mentions(at + 1, size - 1, form->parameter)) {
            memmove(kept_end, at, size);
            kept_end += size;
        }
        at += size;
    }

    *mark = '?';
    *kept_end = '\0';
}
