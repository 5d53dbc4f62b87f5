#include <ctype.h>
#include <string.h>
#include <time.h>

#include "base/json.h"
#include "launcher/task/network.h"

#define SECONDS_MAX 1e11 /* past this, a time was surely meant as milliseconds */

/* RFC 3339 §5.6. Returns 0 for anything else. */
static int64_t parse_date(const char *text)
{
    struct tm date = {0};
    text = strptime(text, "%Y-%m-%dT%H:%M:%S", &date);
    if (text && *text == '.')
        text += 1 + strspn(text + 1, "0123456789");
    text = text ? strptime(text, "%z", &date) : NULL;
    long offset = date.tm_gmtoff;
    return text && !*text ? timegm(&date) - offset : 0;
}

static bool take_expiry(json_t *object, const char *key, int64_t from, int64_t *expires,
                        struct error *error)
{
    const json_t *given = json_object_get(object, key);
    if (!given)
        return true;
    const char *date = json_get_text(object, key);
    double seconds = json_number_value(given);
    *expires = seconds > 0 && seconds < SECONDS_MAX ? from + (int64_t)seconds : 0;
    *expires = date && !from ? parse_date(date) : *expires;
    json_object_del(object, key);
    return *expires > 0 || fail(error, "its \"%s\" is not %s", key,
                                from ? "a number of seconds" : "Unix seconds or an RFC 3339 date");
}

static bool parse_object(json_t *object, struct buffer *value, int64_t now, int64_t *expires,
                         struct error *error)
{
    const char *id = json_get_text(object, "AccessKeyId");
    const char *key = json_get_text(object, "SecretAccessKey");
    const char *token = json_get_text(object, "SessionToken");
    if (id && key) {
        buffer_printf(value, "%s:%s%s%s", id, key, token ? ":" : "", token ? token : "");
        return take_expiry(object, "Expiration", 0, expires, error);
    }
    if (!take_expiry(object, "expires", 0, expires, error) ||
        (!*expires && !take_expiry(object, "expires_in", now, expires, error)))
        return false;
    const char *text = json_get_text(object, "value");
    if (!text || json_object_size(object) != 1)
        return fail(error, "its JSON must have \"value\", and besides only \"expires\" or "
                           "\"expires_in\"");
    buffer_append_text(value, text);
    return true;
}

bool secret_text_parse(struct buffer *text, int64_t now, int64_t *expires, struct error *error)
{
    *expires = 0;
    buffer_append(text, "", 0);
    if (strlen(text->data) != text->size)
        return fail(error, "it holds a NUL byte");
    if (strncmp(text->data, "\xef\xbb\xbf", 3) == 0)
        buffer_consume(text, 3);
    buffer_consume(text, strspn(text->data, " \t\r\n"));
    while (text->size && isspace((unsigned char)text->data[text->size - 1]))
        text->data[--text->size] = '\0';
    if (text->data[0] != '{')
        return text->size || fail(error, "it is empty");

    json_auto_t *object = json_parse_object(text->data, text->size, error);
    if (!object)
        return fail(error, "it starts with { but is not JSON");
    text->size = 0;
    return parse_object(object, text, now, expires, error) &&
           (!*expires || *expires > now || fail(error, "it has expired already"));
}
