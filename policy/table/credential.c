/* The broker writes these texts into requests as they are, so none may hold a line break. */
#include "policy/table/credential.h"

#include <string.h>

#define TEXT_MAX 1024 /* a header's format, a user name or an audience */
#define WORD_MAX 128

static bool is_printable(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (*at < ' ' || *at > '~')
            return false;
    }
    return strlen(text) <= TEXT_MAX;
}

static bool check_header(const char *name, struct error *error)
{
    /* These frame, route or transform a request, so they are the broker's to write. */
    static const char *const reserved[] = {
        "Host",    "Content-Length", "Transfer-Encoding", "Connection",      "Upgrade", "TE",
        "Trailer", "Expect",         "Keep-Alive",        "Accept-Encoding", "Range",
    };

    /* RFC 9110 §5.6.2 */
    if (!is_word(name, "!#$%&'*+-.^_`|~", WORD_MAX))
        return fail(error, "\"%.80s\" is not a header's name, such as X-Api-Key", name);

    for (size_t i = 0; i < ARRAY_COUNT(reserved); i++) {
        if (strcasecmp(name, reserved[i]) == 0)
            return fail(error, "the %s header cannot carry a credential", reserved[i]);
    }
    return true;
}

static bool check_format(const char *format, struct error *error)
{
    const char *slot = strstr(format, "{}");

    if (!is_printable(format) || !slot || strstr(slot + 1, "{}"))
        return fail(error,
                    "a format is printable ASCII with {} exactly once, such as \"Bearer {}\"");
    return true;
}

static bool decode_header_secret(struct decoder *decoder, json_t *json,
                                 struct credential *credential)
{
    const struct field fields[] = {
        {"header", .text = &credential->header},
        {"format", .text = &credential->format},
        {0},
    };

    credential->kind = CREDENTIAL_HEADER;
    if (!decode_record(decoder, json, fields))
        return false;
    if (!check_header(credential->header, decoder->error))
        return false;
    return check_format(credential->format, decoder->error);
}

static bool decode_basic_secret(struct decoder *decoder, json_t *json,
                                struct credential *credential)
{
    const struct field fields[] = {
        {"basic", .text = &credential->user},
        {0},
    };

    credential->kind = CREDENTIAL_BASIC;
    credential->header = "Authorization";
    if (!decode_record(decoder, json, fields))
        return false;

    /* RFC 7617 §2: the first colon ends the name. */
    if (!is_printable(credential->user) || strchr(credential->user, ':'))
        return fail(decoder->error, "`basic` is the user's name: printable ASCII, with no colon");
    return true;
}

static bool decode_sigv4_secret(struct decoder *decoder, json_t *json,
                                struct credential *credential)
{
    const struct field fields[] = {
        {"sigv4", .text = &credential->service},
        {"region", .text = &credential->region},
        {0},
    };

    credential->kind = CREDENTIAL_SIGV4;
    credential->header = "Authorization";
    if (!decode_record(decoder, json, fields))
        return false;

    if (!is_word(credential->service, "-", WORD_MAX) || !is_word(credential->region, "-", WORD_MAX))
        return fail(decoder->error, "write it as {sigv4: s3, region: us-east-1}");
    return true;
}

bool decode_secret(struct decoder *decoder, json_t *json, struct credential *credential)
{
    if (json_object_get(json, "basic"))
        return decode_basic_secret(decoder, json, credential);
    if (json_object_get(json, "sigv4"))
        return decode_sigv4_secret(decoder, json, credential);
    return decode_header_secret(decoder, json, credential);
}

bool decode_identity(struct decoder *decoder, json_t *json, struct credential *credential)
{
    const struct field fields[] = {
        {"audience", .text = &credential->audience},
        {"lifetime", .number = &credential->lifetime_ms, 1000, DAY_MS, &in_ms},
        {"header", .text = &credential->header},
        {"format", .text = &credential->format},
        {0},
    };

    credential->kind = CREDENTIAL_IDENTITY;
    if (!decode_record(decoder, json, fields))
        return false;

    if (!*credential->audience || !is_printable(credential->audience))
        return fail(decoder->error, "an audience is 1 to %d printable ASCII characters", TEXT_MAX);
    if (!check_header(credential->header, decoder->error))
        return false;
    return check_format(credential->format, decoder->error);
}
