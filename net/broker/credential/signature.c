#include "net/broker/credential/signature.h"

#include <openssl/hmac.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "net/broker/echo/secrets.h"

#define DAY_SIZE        8
#define SIGNATURE_SIZE  (2 * sizeof(struct digest))
#define SIZE_DIGITS_MAX 16

#define CHUNK_MARK   ";chunk-signature="
#define TRAILER_MARK "x-amz-trailer-signature:"

static const char malformed[] = "the aws-chunked body is malformed, so it cannot be signed";

struct hex_digest hex_sha256(struct piece bytes)
{
    struct digest digest = sha256_of(bytes.data, bytes.size);
    struct hex_digest hex;
    text_hex(hex.text, digest.bytes, sizeof digest.bytes);
    return hex;
}

/* `out` may be the key itself. */
static bool authenticate(const void *key, size_t key_size, const char *text, struct digest *out,
                         struct error *error)
{
    struct digest result;
    if (!HMAC(EVP_sha256(), key, (int)key_size, (const uint8_t *)text, strlen(text), result.bytes,
              NULL))
        return fail(error, "OpenSSL could not compute the request's signature");

    *out = result;
    explicit_bzero(&result, sizeof result);
    return true;
}

bool signing_begin(struct signing *signing, const struct credential *scope, const char *secret,
                   time_t now, struct error *error)
{
    struct tm parts;
    *signing = (struct signing){0};
    strftime(signing->date, sizeof signing->date, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));

    CLEANUP(free_text) char *day = xstrndup(signing->date, DAY_SIZE);
    signing->scope = xasprintf("%s/%s/%s/aws4_request", day, scope->region, scope->service);

    /* Each part of the scope is signed with the result of the one before. */
    CLEANUP(secret_wipe) char *first_key = xasprintf("AWS4%s", secret);
    if (!authenticate(first_key, strlen(first_key), day, &signing->key, error))
        return false;

    const char *const rest[] = {scope->region, scope->service, "aws4_request"};
    for (size_t i = 0; i < ARRAY_COUNT(rest); i++)
        if (!authenticate(&signing->key, sizeof signing->key, rest[i], &signing->key, error))
            return false;
    return true;
}

void signing_wipe(struct signing *signing)
{
    free(signing->scope);
    explicit_bzero(signing, sizeof *signing);
}

/* `lines` are those that follow the scope in the string to sign. */
static bool sign(struct signing *signing, const char *algorithm, const char *lines,
                 struct error *error)
{
    CLEANUP(free_text)
    char *text = xasprintf("%s\n%s\n%s\n%s", algorithm, signing->date, signing->scope, lines);

    struct digest signature;
    if (!authenticate(&signing->key, sizeof signing->key, text, &signature, error))
        return false;
    text_hex(signing->last.text, signature.bytes, sizeof signature.bytes);
    return true;
}

bool signing_sign_request(struct signing *signing, struct piece canonical, struct error *error)
{
    return sign(signing, "AWS4-HMAC-SHA256", hex_sha256(canonical).text, error);
}

/* Moves past the text, if it comes next. */
static bool skip(char **at, const char *text)
{
    if (strncmp(*at, text, strlen(text)) != 0)
        return false;
    *at += strlen(text);
    return true;
}

/* Moves past a signature and the end of its line. Returns where it is, or NULL. */
static char *take_signature(char **at)
{
    char *signature = *at;
    if (strcspn(signature, "\r\n") != SIGNATURE_SIZE)
        return NULL;

    *at += SIGNATURE_SIZE;
    return skip(at, "\r\n") ? signature : NULL;
}

/* A chunk is SIZE;chunk-signature=SIGNATURE CR LF DATA. */
static bool sign_chunk(struct signing *signing, char **at, const char *end, size_t *size,
                       struct error *error)
{
    size_t digits = strspn(*at, "0123456789abcdefABCDEF");
    if (!digits || digits > SIZE_DIGITS_MAX)
        return fail(error, malformed);
    *size = strtoull(*at, at, 16);

    if (!skip(at, CHUNK_MARK))
        return fail(error, malformed);
    char *signature = take_signature(at);
    if (!signature || *size > (size_t)(end - *at))
        return fail(error, malformed);

    CLEANUP(free_text)
    char *lines =
        xasprintf("%s\n%s\n%s", signing->last.text, hex_sha256((struct piece){"", 0}).text,
                  hex_sha256((struct piece){*at, *size}).text);
    if (!sign(signing, "AWS4-HMAC-SHA256-PAYLOAD", lines, error))
        return false;

    memcpy(signature, signing->last.text, SIGNATURE_SIZE);
    *at += *size;
    return true;
}

/* What is signed is each trailer with one LF, although clients end the lines in several ways. */
static bool sign_trailers(struct signing *signing, char *trailers, struct error *error)
{
    char *mark = strstr(trailers, TRAILER_MARK);
    if (!mark)
        return true;

    CLEANUP(buffer_free) struct buffer canonical = {0};
    for (const char *at = trailers; at < mark; at += strspn(at, "\r\n")) {
        size_t size = strcspn(at, "\r\n");
        if (size)
            buffer_printf(&canonical, "%.*s\n", (int)size, at);
        at += size;
    }

    mark += strlen(TRAILER_MARK);
    char *signature = take_signature(&mark);
    if (!signature || !canonical.size)
        return fail(error, malformed);

    struct hex_digest hash = hex_sha256((struct piece){canonical.data, canonical.size});
    CLEANUP(free_text) char *lines = xasprintf("%s\n%s", signing->last.text, hash.text);
    if (!sign(signing, "AWS4-HMAC-SHA256-TRAILER", lines, error))
        return false;

    memcpy(signature, signing->last.text, SIGNATURE_SIZE);
    return true;
}

bool signing_sign_chunks(struct signing *signing, char *body, size_t size, struct error *error)
{
    char *at = body;
    for (;;) {
        size_t chunk_size;
        if (!sign_chunk(signing, &at, body + size, &chunk_size, error))
            return false;
        if (!chunk_size)
            return sign_trailers(signing, at, error);
        if (!skip(&at, "\r\n"))
            return fail(error, malformed);
    }
}
