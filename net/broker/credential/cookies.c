/* A jar belongs to one grant, so no cookie can reach a host outside it, whatever its Domain says.
 */
#include "net/broker/credential/cookies.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "net/broker/echo/secrets.h"

#define LONG_AGO     1
#define LIFETIME_MAX (400L * 24 * 3600)

/* Cuts the next part off a list, and trims it. Returns NULL after the last. */
static char *take_part(char **list, const char *separator)
{
    char *part = strsep(list, separator);
    if (!part)
        return NULL;

    size_t size = strlen(part);
    while (size && isblank((unsigned char)part[size - 1]))
        size--;
    part[size] = '\0';
    return part + strspn(part, " \t");
}

/* RFC 6265 §5.1.3 */
static bool domain_matches(const char *domain, const char *host)
{
    size_t size = strlen(domain);
    size_t host_size = strlen(host);
    if (size > host_size || strcasecmp(host + host_size - size, domain) != 0)
        return false;
    return size == host_size || host[host_size - size - 1] == '.';
}

/* RFC 6265 §5.1.4 */
static char *default_path(const char *target)
{
    const char *slash = memrchr(target, '/', strcspn(target, "?"));
    if (!slash || slash == target)
        return xstrdup("/");
    return xstrndup(target, (size_t)(slash - target));
}

static bool path_matches(const char *path, const char *target)
{
    size_t size = strlen(path);
    size_t target_size = strcspn(target, "?");
    if (size > target_size || strncmp(path, target, size) != 0)
        return false;
    return size == target_size || path[size - 1] == '/' || target[size] == '/';
}

/* "Wed, 21 Oct 2015 07:28:00 GMT", also with dashes or a short year. Returns 0 for anything else.
 */
static time_t parse_date(char *text)
{
    for (char *dash = strchr(text, '-'); dash; dash = strchr(dash, '-'))
        *dash = ' ';

    struct tm date = {0};
    if (!strptime(text, "%a, %d %b %y %H:%M:%S", &date)) {
        if (!strptime(text, "%a, %d %b %Y %H:%M:%S", &date))
            return 0;
    }
    return MAX(timegm(&date), LONG_AGO);
}

static time_t parse_max_age(const char *text, time_t now)
{
    char *end;
    long seconds = strtol(text, &end, 10);
    if (end == text || *end)
        return 0;
    return seconds > 0 ? now + MIN(seconds, LIFETIME_MAX) : LONG_AGO;
}

static void replace_text(char **text, const char *value)
{
    free(*text);
    *text = xstrdup(value);
}

/* RFC 6265 §5.2. Secure needs no heed, since a grant has one scheme. */
static void parse_attributes(struct cookie *cookie, char *list, time_t now)
{
    time_t by_age = 0;
    for (char *rest = take_part(&list, ";"); rest; rest = take_part(&list, ";")) {
        const char *name = take_part(&rest, "=");
        char *value = take_part(&rest, "");

        if (strcasecmp(name, "HttpOnly") == 0)
            cookie->http_only = true;
        if (!value || !*value)
            continue;

        if (strcasecmp(name, "Domain") == 0) {
            replace_text(&cookie->domain, value + strspn(value, "."));
            cookie->host_only = false;
        } else if (strcasecmp(name, "Path") == 0 && *value == '/') {
            replace_text(&cookie->path, value);
        } else if (strcasecmp(name, "Expires") == 0) {
            cookie->expires = parse_date(value);
        } else if (strcasecmp(name, "Max-Age") == 0) {
            by_age = parse_max_age(value, now);
        }
    }

    if (by_age)
        cookie->expires = by_age;
}

bool cookie_parse(struct cookie *cookie, const char *header, const struct cookie_place *place)
{
    CLEANUP(free_text) char *copy = xstrdup(header);
    char *attributes = copy;
    char *pair = take_part(&attributes, ";");
    const char *name = take_part(&pair, "=");
    const char *value = take_part(&pair, "");
    if (!value || !*name || strlen(name) + strlen(value) > COOKIE_SIZE_MAX)
        return false;

    *cookie = (struct cookie){
        .name = xstrdup(name),
        .value = xstrdup(value),
        .domain = xstrdup(place->host),
        .path = default_path(place->target),
        .host_only = true,
    };
    parse_attributes(cookie, attributes, place->now);
    explicit_bzero(copy, strlen(header));

    if (!domain_matches(cookie->domain, place->host)) {
        cookie_free(cookie);
        return false;
    }
    return true;
}

void cookie_free(struct cookie *cookie)
{
    free(cookie->name);
    secret_wipe(&cookie->value);
    free(cookie->domain);
    free(cookie->path);
}

bool cookie_is_csrf_token(const struct cookie *cookie)
{
    return !cookie->http_only &&
           (strcasestr(cookie->name, "csrf") || strcasestr(cookie->name, "xsrf"));
}

bool cookie_is_login(const struct cookie *cookie)
{
    static const char *const words[] = {"sess", "sid", "auth", "token", "jwt", "login"};

    for (size_t i = 0; i < ARRAY_COUNT(words); i++)
        if (strcasestr(cookie->name, words[i]))
            return true;
    return cookie->http_only;
}

static bool has_expired(const struct cookie *cookie, time_t now)
{
    return cookie->expires && cookie->expires <= now;
}

static void remove_cookie(struct jar *jar, size_t index)
{
    struct cookie *cookie = &jar->items[index];
    cookie_free(cookie);

    jar->count--;
    memmove(cookie, cookie + 1, (jar->count - index) * sizeof *cookie);
}

static bool is_same_cookie(const struct cookie *a, const struct cookie *b)
{
    return strcmp(a->name, b->name) == 0 && strcasecmp(a->domain, b->domain) == 0 &&
           strcmp(a->path, b->path) == 0;
}

void jar_store(struct jar *jar, struct cookie *cookie, time_t now)
{
    for (size_t i = jar->count; i > 0; i--)
        if (is_same_cookie(&jar->items[i - 1], cookie) || has_expired(&jar->items[i - 1], now))
            remove_cookie(jar, i - 1);

    /* That is how a server removes one. */
    if (has_expired(cookie, now)) {
        cookie_free(cookie);
        return;
    }

    if (jar->count == COOKIES_MAX)
        remove_cookie(jar, 0);
    jar->items[jar->count++] = *cookie;
}

static bool applies(const struct cookie *cookie, const struct cookie_place *place)
{
    if (cookie->host_only && strcmp(cookie->domain, place->host) != 0)
        return false;
    return domain_matches(cookie->domain, place->host) &&
           path_matches(cookie->path, place->target) && !has_expired(cookie, place->now);
}

static bool jar_supplies(const struct jar *jar, const struct cookie_place *place, const char *pair)
{
    size_t size = strcspn(pair, "= \t");
    for (const struct cookie *each = jar->items; each < jar->items + jar->count; each++)
        if (strlen(each->name) == size && !strncmp(each->name, pair, size) && applies(each, place))
            return true;
    return false;
}

static void append_others(struct buffer *out, const char *header, const struct jar *jar,
                          const struct cookie_place *place)
{
    CLEANUP(free_text) char *copy = xstrdup(header);
    char *list = copy;

    for (const char *pair = take_part(&list, ";"); pair; pair = take_part(&list, ";"))
        if (*pair && !jar_supplies(jar, place, pair))
            buffer_printf(out, "; %s", pair);
    explicit_bzero(copy, strlen(header));
}

/* RFC 6265 §5.4: longer paths come first, and otherwise older cookies. */
static int compare_cookies(const void *a, const void *b)
{
    const struct cookie *first = *(const struct cookie *const *)a;
    const struct cookie *second = *(const struct cookie *const *)b;

    int order = (int)strlen(second->path) - (int)strlen(first->path);
    return order ? order : (int)(first - second);
}

bool jar_write_header(const struct jar *jar, const struct cookie_place *place,
                      const struct head *head, struct buffer *out)
{
    const struct cookie *chosen[COOKIES_MAX];
    size_t count = 0;
    for (size_t i = 0; i < jar->count; i++)
        if (applies(&jar->items[i], place))
            chosen[count++] = &jar->items[i];
    if (!count)
        return false;

    qsort(chosen, count, sizeof(struct cookie *), compare_cookies);
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%s%s=%s", i ? "; " : "", chosen[i]->name, chosen[i]->value);

    for (size_t i = 0; i < head->count; i++)
        if (strcasecmp(head->fields[i].name, "Cookie") == 0)
            append_others(out, head->fields[i].value, jar, place);
    return true;
}

void jar_free(struct jar *jar)
{
    while (jar->count)
        remove_cookie(jar, jar->count - 1);
}
