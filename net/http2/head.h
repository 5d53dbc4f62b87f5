/* Turns the header lists of HTTP/2 (RFC 9113 §8.3) into the heads of http.h, and back. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "net/http.h"

/*
 * These take a list that nghttp2 has accepted, and whether it ended its stream. They check it as
 * http.h checks any head, and return what is wrong or NULL. The head's strings lie in `list`, or
 * in `cookies`, which starts empty.
 */
const char *http2_parse_request(struct head *head, struct piece list, bool last,
                                struct buffer *cookies);
const char *http2_parse_response(struct head *head, struct piece list, bool last,
                                 bool to_head_request);

/* A head as nghttp2 takes it. It points into the head. */
struct http2_fields {
    nghttp2_nv items[HEAD_FIELDS_MAX + HEAD_FIELDS_OWN + 4];
    size_t count;
    char length[sizeof "-9223372036854775808"];
};

/* Takes a request and its scheme; or with NULL, a response or trailers. */
void http2_fields_make(struct http2_fields *fields, const char *scheme, const struct head *head);
