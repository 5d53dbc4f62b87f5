/*
 * The cookies that a grant's servers have set (RFC 6265). A session cookie is as good as the secret
 * that earned it, so it stays here and the guest never sees it. This does no I/O.
 */
#pragma once

#include <time.h>

#include "base/buffer.h"
#include "net/http.h"

#define COOKIES_MAX     64
#define COOKIE_SIZE_MAX 4096 /* of a name and a value together (RFC 6265 §6.1) */

struct cookie {
    char *name, *value, *domain, *path;
    bool host_only;
    bool http_only;
    time_t expires; /* or 0 */
};

/* {0} is an empty jar. When it is full, the oldest cookie goes. */
struct jar {
    struct cookie items[COOKIES_MAX];
    size_t count;
};

/* The request that a cookie is set by, or is for. */
struct cookie_place {
    const char *host, *target;
    time_t now;
};

/* Parses the value of a Set-Cookie. False, with nothing to free, if a browser would ignore it. */
bool cookie_parse(struct cookie *cookie, const char *header, const struct cookie_place *place);
void cookie_free(struct cookie *cookie);

/* Whether the client is meant to copy it into a header, to show that it is no forged request. */
bool cookie_is_csrf_token(const struct cookie *cookie);
/* Whether it looks like a login. Others may hold a text that is in answers for good reason. */
bool cookie_is_login(const struct cookie *cookie);

/* Takes the cookie, in place of any with its name, domain and path. */
void jar_store(struct jar *jar, struct cookie *cookie, time_t now);

/*
 * Appends the value of a Cookie header: the jar's cookies for that place, and those of the head's
 * own that have other names. Returns whether the jar had any.
 */
bool jar_write_header(const struct jar *jar, const struct cookie_place *place,
                      const struct head *head, struct buffer *out);

void jar_free(struct jar *jar);
