#include "net/http2/head.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Takes the pseudo-headers off the front of a list, and finds the one of this name, or NULL. */
static const char *take_pseudo_header(struct piece *list, const char *wanted)
{
    const char *found = NULL;
    while (list->size && list->data[0] == ':') {
        const char *name = piece_take_string(list);
        const char *value = piece_take_string(list);
        if (strcmp(name, wanted) == 0)
            found = value;
    }
    return found;
}

static const char *find_pseudo_header(struct piece list, const char *wanted)
{
    return take_pseudo_header(&list, wanted);
}

/* RFC 9113 §8.2.3: a client may split the header, and HTTP/1.1 allows only one. */
static void join_cookies(struct head *head, struct buffer *cookies)
{
    if (head_find(head, "cookie") != header_repeated)
        return;

    for (size_t i = 0; i < head->count; i++)
        if (strcmp(head->fields[i].name, "cookie") == 0)
            buffer_printf(cookies, "%s%s", cookies->size ? "; " : "", head->fields[i].value);
    head_remove(head, "cookie");
    head_add(head, "cookie", cookies->data);
}

/* nghttp2 lets through at most one length, a number, and holds the DATA frames to it. */
static int64_t stated_length(const struct head *head, int64_t otherwise)
{
    const char *length = head_find(head, "content-length");
    return length ? strtoll(length, NULL, 10) : otherwise;
}

static bool usually_has_body(const char *method)
{
    return !strcmp(method, "POST") || !strcmp(method, "PUT") || !strcmp(method, "PATCH");
}

const char *http2_parse_request(struct head *head, struct piece list, bool last,
                                struct buffer *cookies)
{
    const char *method = find_pseudo_header(list, ":method");
    const char *path = find_pseudo_header(list, ":path");
    const char *authority = take_pseudo_header(&list, ":authority");
    if (!fields_decode(head, list) || head->count == HEAD_FIELDS_MAX)
        return "a header is malformed, or there are more than 256";

    /* CONNECT has no path. It goes on to the broker, which denies it as it does in HTTP/1.1. */
    head->method = method;
    head->target = path ? path : authority;
    if (!head->method || !head->target || strlen(method) > HEAD_METHOD_MAX)
        return "the request has no method or no path";

    const char *host = head_find(head, "host");
    if (host && authority && strcasecmp(host, authority) != 0)
        return "the request names two authorities";
    if (!host && authority)
        head_add(head, "host", authority);
    join_cookies(head, cookies);

    /* HTTP/1.1 servers want a length from these methods even when it is 0. */
    int64_t unstated = HTTP_UNKNOWN_LENGTH;
    if (last)
        unstated = usually_has_body(method) ? 0 : HTTP_NO_BODY;
    head->length = stated_length(head, unstated);
    return NULL;
}

const char *http2_parse_response(struct head *head, struct piece list, bool last,
                                 bool to_head_request)
{
    const char *status = take_pseudo_header(&list, ":status");
    if (!status || !fields_decode(head, list))
        return "a header is malformed, or there are more than 256";

    head->status = status;
    head->reason = "";
    head->length = stated_length(head, last ? 0 : HTTP_UNKNOWN_LENGTH);
    if (to_head_request || status_has_no_body(status))
        head->length = HTTP_NO_BODY;
    return NULL;
}

/* nghttp2 copies both texts, and puts the name in lower case. */
static void add(struct http2_fields *fields, const char *name, const char *value)
{
    fields->items[fields->count++] = (nghttp2_nv){
        .name = (uint8_t *)name,
        .value = (uint8_t *)value,
        .namelen = strlen(name),
        .valuelen = strlen(value),
    };
}

void http2_fields_make(struct http2_fields *fields, const char *scheme, const struct head *head)
{
    fields->count = 0;
    if (scheme) {
        add(fields, ":method", head->method);
        add(fields, ":scheme", scheme);
        add(fields, ":authority", head_find(head, "Host"));
        add(fields, ":path", head->target);
    } else if (head->status) {
        add(fields, ":status", head->status);
    }

    for (size_t i = 0; i < head->count; i++)
        if (!scheme || strcasecmp(head->fields[i].name, "Host") != 0)
            add(fields, head->fields[i].name, head->fields[i].value);

    /* Trailers have no first line, and no length. */
    if (head->status && head->length >= 0) {
        snprintf(fields->length, sizeof fields->length, "%" PRId64, head->length);
        add(fields, "content-length", fields->length);
    }

    /*
     * In a request, the guest chooses some fields and a secret is in others. If they shared a
     * table, its size would tell whether a guess was right (RFC 7541 §7.1).
     */
    for (size_t i = 0; scheme && i < fields->count; i++)
        fields->items[i].flags = NGHTTP2_NV_FLAG_NO_INDEX;
}
