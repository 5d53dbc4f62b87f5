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

static bool check_user(const char *text, struct error *error)
{
    /* RFC 7617 §2: the first colon ends the name. */
    if (!is_printable(text) || strchr(text, ':'))
        return fail(error, "`basic` is the user's name: printable ASCII, with no colon");
    return true;
}

static bool check_aws_word(const char *text, struct error *error)
{
    if (!is_word(text, "-", WORD_MAX))
        return fail(error, "write it as {sigv4: s3, region: us-east-1}");
    return true;
}

static bool check_audience(const char *text, struct error *error)
{
    if (!*text || !is_printable(text))
        return fail(error, "an audience is 1 to %d printable ASCII characters", TEXT_MAX);
    return true;
}

bool decode_secret(struct decoder *decoder, json_t *json, struct credential *credential)
{
    const struct field forms[][3] = {
        [CREDENTIAL_HEADER] = {{"header", .text = &credential->header, .check = check_header},
                               {"format", .text = &credential->format, .check = check_format}},
        [CREDENTIAL_BASIC] = {{"basic", .text = &credential->user, .check = check_user}},
        [CREDENTIAL_SIGV4] = {{"sigv4", .text = &credential->service, .check = check_aws_word},
                              {"region", .text = &credential->region, .check = check_aws_word}},
    };

    credential->kind = CREDENTIAL_HEADER;
    credential->header = "Authorization";
    if (json_object_get(json, "basic")) {
        credential->kind = CREDENTIAL_BASIC;
        credential->format = "Basic {}";
    } else if (json_object_get(json, "sigv4")) {
        credential->kind = CREDENTIAL_SIGV4;
    }
    return decode_record(decoder, json, forms[credential->kind]);
}

bool decode_identity(struct decoder *decoder, json_t *json, struct credential *credential)
{
    const struct field fields[] = {
        {"audience", .text = &credential->audience, .check = check_audience},
        {"lifetime", .number = &credential->lifetime_ms, 1000, DAY_MS, &in_ms},
        {"header", .text = &credential->header, .check = check_header},
        {"format", .text = &credential->format, .check = check_format},
        {0},
    };

    credential->kind = CREDENTIAL_IDENTITY;
    return decode_record(decoder, json, fields);
}
