/* The broker writes these texts into requests as they are, so none may hold a line break. */
#include "policy/table/credential.h"

#include <string.h>

#include "policy/address.h"
#include "policy/headers.h"
#include "policy/host.h"
#include "policy/target.h"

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

static bool decode_one_header(struct decoder *decoder, json_t *json, struct credential *credential)
{
    struct credential one = {0};
    if (!decode_header_secret(decoder, json, &one))
        return false;

    for (size_t i = 0; i < credential->header_count; i++) {
        if (header_name_resembles(credential->headers[i].name, one.header))
            return fail(decoder->error, "the %s header is listed twice", one.header);
    }
    credential->headers[credential->header_count++] =
        (struct secret_header){one.header, one.format};
    return true;
}

static bool decode_headers_secret(struct decoder *decoder, json_t *json,
                                  struct credential *credential)
{
    json_t *list;
    const struct field fields[] = {
        {"headers", .list = &list, .most = SECRET_HEADERS_MAX},
        {0},
    };

    credential->kind = CREDENTIAL_HEADERS;
    if (!decode_record(decoder, json, fields))
        return false;
    if (json_array_size(list) == 0)
        return fail(decoder->error, "`headers` needs at least one header");

    credential->headers =
        decoder_allocate(decoder, SECRET_HEADERS_MAX, sizeof *credential->headers);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!decode_one_header(decoder, json_array_get(list, i), credential))
            return false;
    }
    return true;
}

static bool decode_query_secret(struct decoder *decoder, json_t *json,
                                struct credential *credential)
{
    const struct field fields[] = {
        {"query", .text = &credential->parameter},
        {0},
    };

    credential->kind = CREDENTIAL_QUERY;
    if (!decode_record(decoder, json, fields))
        return false;

    if (!is_word(credential->parameter, "-._~$", WORD_MAX))
        return fail(decoder->error, "`query` is a parameter's name, such as api_key");
    return true;
}

static bool decode_certificate_secret(struct decoder *decoder, json_t *json,
                                      struct credential *credential)
{
    bool wanted;
    const struct field fields[] = {
        {"client_certificate", .flag = &wanted},
        {0},
    };

    /* A server may prefer a token to the certificate, and the task is not to choose who it is. */
    credential->kind = CREDENTIAL_CERTIFICATE;
    credential->header = "Authorization";
    if (!decode_record(decoder, json, fields))
        return false;

    if (!wanted)
        return fail(decoder->error, "`client_certificate` can only be true; or leave out `secret`");
    return true;
}

static bool check_token_url(const char *url, struct error *error)
{
    struct endpoint endpoint;
    const char *target = url_parse(url, &endpoint);

    if (!target || target_check(target) || strlen(url) > TEXT_MAX)
        return fail(error, "`oauth` is the token endpoint, such as https://auth.example.com/token");
    return true;
}

static bool check_oauth_text(const char *text, struct error *error)
{
    if (!*text || !is_printable(text))
        return fail(error, "OAuth's settings are 1 to %d printable ASCII characters", TEXT_MAX);
    return true;
}

static bool check_token_address(const char *text, struct error *error)
{
    struct address_range range;

    return address_range_parse(text, &range, error);
}

static bool decode_oauth_secret(struct decoder *decoder, json_t *json,
                                struct credential *credential)
{
    struct oauth *oauth = &credential->oauth;
    const char *flow, *client_auth;
    const struct field fields[] = {
        {"oauth", .text = &oauth->url, .check = check_token_url},
        {"client_id", .text = &oauth->client_id, .check = check_oauth_text},
        {"flow", .text = &flow},
        {"client_auth", .text = &client_auth},
        {"scope", OPTIONAL, .text = &oauth->scope, .check = check_oauth_text},
        {"audience", OPTIONAL, .text = &oauth->audience, .check = check_oauth_text},
        {"resource", OPTIONAL, .text = &oauth->resource, .check = check_oauth_text},
        {"address", OPTIONAL, .text = &oauth->address, .check = check_token_address},
        {0},
    };

    credential->kind = CREDENTIAL_OAUTH;
    credential->header = "Authorization";
    if (!decode_record(decoder, json, fields))
        return false;

    if (strcmp(flow, "refresh_token") == 0)
        oauth->flow = OAUTH_REFRESH_TOKEN;
    else if (strcmp(flow, "client_credentials") != 0)
        return fail(decoder->error, "`flow` is client_credentials or refresh_token");

    if (strcmp(client_auth, "post") == 0)
        oauth->login_in_body = true;
    else if (strcmp(client_auth, "basic") != 0)
        return fail(decoder->error, "`client_auth` is basic or post");
    return true;
}

bool decode_secret(struct decoder *decoder, json_t *json, struct credential *credential)
{
    if (json_object_get(json, "basic"))
        return decode_basic_secret(decoder, json, credential);
    if (json_object_get(json, "sigv4"))
        return decode_sigv4_secret(decoder, json, credential);
    if (json_object_get(json, "headers"))
        return decode_headers_secret(decoder, json, credential);
    if (json_object_get(json, "query"))
        return decode_query_secret(decoder, json, credential);
    if (json_object_get(json, "client_certificate"))
        return decode_certificate_secret(decoder, json, credential);
    if (json_object_get(json, "oauth"))
        return decode_oauth_secret(decoder, json, credential);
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
