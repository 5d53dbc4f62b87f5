#include "launcher/task/secret_text.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "base/json.h"

#define SECONDS_MAX     1e11 /* past this, a time was surely meant as milliseconds */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* RFC 3339 §5.6. Returns 0 for anything else. */
static int64_t parse_date(const char *text)
{
    struct tm date = {0};
    text = strptime(text, "%Y-%m-%dT%H:%M:%S", &date);
    if (!text)
        return 0;
    if (*text == '.')
        text += 1 + strspn(text + 1, "0123456789");

    text = strptime(text, "%z", &date);
    if (!text || *text)
        return 0;

    long offset = date.tm_gmtoff; /* timegm clears it */
    return timegm(&date) - offset;
}

/* Returns 0 unless it is a number of seconds that makes sense. */
static int64_t parse_seconds(const json_t *value)
{
    double seconds = json_number_value(value);
    if (seconds <= 0 || seconds >= SECONDS_MAX)
        return 0;
    return (int64_t)seconds;
}

static bool read_moment(const json_t *object, const char *key, int64_t *expires,
                        struct error *error)
{
    const char *date = json_get_text(object, key);
    if (date)
        *expires = parse_date(date);
    else
        *expires = parse_seconds(json_object_get(object, key));

    if (*expires <= 0)
        return fail(error, "its \"%s\" is not Unix seconds or an RFC 3339 date", key);
    return true;
}

static bool parse_aws_object(const json_t *object, struct buffer *value, int64_t *expires,
                             struct error *error)
{
    buffer_printf(value, "%s:%s", json_get_text(object, "AccessKeyId"),
                  json_get_text(object, "SecretAccessKey"));
    const char *token = json_get_text(object, "SessionToken");
    if (token)
        buffer_printf(value, ":%s", token);

    if (!json_object_get(object, "Expiration"))
        return true;
    return read_moment(object, "Expiration", expires, error);
}

static bool parse_own_object(const json_t *object, struct buffer *value, int64_t now,
                             int64_t *expires, struct error *error)
{
    if (json_object_get(object, "expires")) {
        if (!read_moment(object, "expires", expires, error))
            return false;
    } else if (json_object_get(object, "expires_in")) {
        int64_t seconds = parse_seconds(json_object_get(object, "expires_in"));
        if (seconds == 0)
            return fail(error, "its \"expires_in\" is not a number of seconds");
        *expires = now + seconds;
    }

    const char *text = json_get_text(object, "value");
    size_t members_used = *expires ? 2 : 1;
    if (!text || json_object_size(object) != members_used)
        return fail(error, "its JSON must have \"value\", and besides only \"expires\" or "
                           "\"expires_in\"");
    buffer_append_text(value, text);
    return true;
}

static bool parse_json(struct buffer *text, int64_t now, int64_t *expires, struct error *error)
{
    /* The parser's own message would quote the text. */
    json_auto_t *object = json_parse_object(text->data, text->size, error);
    if (!object)
        return fail(error, "it starts with { but is not JSON");

    text->size = 0;
    if (json_get_text(object, "AccessKeyId") && json_get_text(object, "SecretAccessKey"))
        return parse_aws_object(object, text, expires, error);
    return parse_own_object(object, text, now, expires, error);
}

static void trim(struct buffer *text)
{
    if (strncmp(text->data, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        buffer_consume(text, strlen(BYTE_ORDER_MARK));
    buffer_consume(text, strspn(text->data, " \t\r\n"));

    while (text->size > 0 && isspace((unsigned char)text->data[text->size - 1]))
        text->data[--text->size] = '\0';
}

bool secret_text_parse(struct buffer *text, int64_t now, int64_t *expires, struct error *error)
{
    *expires = 0;
    buffer_append(text, "", 0); /* so that even an empty one is a string */
    if (strlen(text->data) != text->size)
        return fail(error, "it holds a NUL byte");

    trim(text);
    if (text->size == 0)
        return fail(error, "it is empty");
    if (text->data[0] != '{')
        return true;

    if (!parse_json(text, now, expires, error))
        return false;
    if (*expires && *expires <= now)
        return fail(error, "it has expired already");
    return true;
}
