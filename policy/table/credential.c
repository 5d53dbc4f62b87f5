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

static bool check_parameter(const char *text, struct error *error)
{
    if (!is_word(text, "-._~$", WORD_MAX))
        return fail(error, "`query` is a parameter's name, such as api_key");
    return true;
}

static bool check_audience(const char *text, struct error *error)
{
    if (!*text || !is_printable(text))
        return fail(error, "an audience is 1 to %d printable ASCII characters", TEXT_MAX);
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

static bool decode_header(struct decoder *decoder, json_t *json, struct credential *credential)
{
    struct secret_header *header = &credential->headers[credential->header_count++];
    const struct field fields[] = {
        {"header", .text = &header->name, .check = check_header},
        {"format", .text = &header->format, .check = check_format},
        {0},
    };
    if (!decode_record(decoder, json, fields))
        return false;

    for (const struct secret_header *other = credential->headers; other < header; other++) {
        if (header_name_resembles(other->name, header->name))
            return fail(decoder->error, "the %s header is listed twice", header->name);
    }
    return true;
}

static bool decode_headers(struct decoder *decoder, json_t *list, struct credential *credential)
{
    if (json_array_size(list) == 0)
        return fail(decoder->error, "`headers` needs at least one header");

    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!decode_header(decoder, json_array_get(list, i), credential))
            return false;
    }
    return true;
}

static bool choose_oauth_ways(const char *flow, const char *client_auth, struct oauth *oauth,
                              struct error *error)
{
    if (strcmp(flow, "refresh_token") == 0)
        oauth->flow = OAUTH_REFRESH_TOKEN;
    else if (strcmp(flow, "client_credentials") != 0)
        return fail(error, "`flow` is client_credentials or refresh_token");

    if (strcmp(client_auth, "post") == 0)
        oauth->login_in_body = true;
    else if (strcmp(client_auth, "basic") != 0)
        return fail(error, "`client_auth` is basic or post");
    return true;
}

bool decode_secret(struct decoder *decoder, json_t *json, struct credential *credential)
{
    struct oauth *oauth = &credential->oauth;
    const char *flow, *client_auth;
    json_t *headers = NULL;
    bool wanted = true;

    /*
     * A form is known by its first key. Those that name Authorization with no format still drop the
     * task's own, since a server might prefer that.
     */
    /* clang-format off */
    const struct form {
        enum credential_kind kind;
        struct secret_header header;
        struct field fields[9];
    } forms[] = {
        {CREDENTIAL_HEADERS, {0}, {{"headers", .list = &headers, .most = SECRET_HEADERS_MAX}}},
        {CREDENTIAL_QUERY, {0}, {{"query", .text = &credential->parameter, .check = check_parameter}}},
        {CREDENTIAL_BASIC, {"Authorization", "Basic {}"},
         {{"basic", .text = &credential->user, .check = check_user}}},
        {CREDENTIAL_SIGV4, {"Authorization", NULL},
         {{"sigv4", .text = &credential->service, .check = check_aws_word},
          {"region", .text = &credential->region, .check = check_aws_word}}},
        {CREDENTIAL_CERTIFICATE, {"Authorization", NULL}, {{"client_certificate", .flag = &wanted}}},
        {CREDENTIAL_OAUTH, {"Authorization", "Bearer {}"},
         {{"oauth", .text = &oauth->url, .check = check_token_url},
          {"client_id", .text = &oauth->client_id, .check = check_oauth_text},
          {"flow", .text = &flow},
          {"client_auth", .text = &client_auth},
          {"scope", OPTIONAL, .text = &oauth->scope, .check = check_oauth_text},
          {"audience", OPTIONAL, .text = &oauth->audience, .check = check_oauth_text},
          {"resource", OPTIONAL, .text = &oauth->resource, .check = check_oauth_text},
          {"address", OPTIONAL, .text = &oauth->address, .check = check_token_address}}},
    };
    /* clang-format on */

    const struct form *form = forms;
    while (form < forms + ARRAY_COUNT(forms) && !json_object_get(json, form->fields[0].key))
        form++;
    if (form == forms + ARRAY_COUNT(forms)) {
        credential->kind = CREDENTIAL_HEADER;
        return decode_header(decoder, json, credential);
    }

    credential->kind = form->kind;
    if (form->header.name)
        credential->headers[credential->header_count++] = form->header;
    if (!decode_record(decoder, json, form->fields))
        return false;

    if (!wanted)
        return fail(decoder->error, "`client_certificate` can only be true; or leave out `secret`");
    if (form->kind == CREDENTIAL_HEADERS)
        return decode_headers(decoder, headers, credential);
    if (form->kind == CREDENTIAL_OAUTH)
        return choose_oauth_ways(flow, client_auth, oauth, decoder->error);
    return true;
}

bool decode_identity(struct decoder *decoder, json_t *json, struct credential *credential)
{
    const struct field fields[] = {
        {"audience", .text = &credential->audience, .check = check_audience},
        {"lifetime", .number = &credential->lifetime_ms, 1000, DAY_MS, &in_ms},
        {"header", .text = &credential->headers[0].name, .check = check_header},
        {"format", .text = &credential->headers[0].format, .check = check_format},
        {0},
    };

    credential->kind = CREDENTIAL_IDENTITY;
    credential->header_count = 1;
    return decode_record(decoder, json, fields);
}
