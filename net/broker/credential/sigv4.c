/*
 * The server rebuilds a canonical form of the request and checks the signature of that. So this
 * has to build the very same text: the method, the path, the sorted parameters, the sorted headers
 * that are signed, their names, and the hash of the body.
 */
#include "net/broker/credential/sigv4.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/sha256.h"
#include "base/text.h"
#include "net/broker/echo/secrets.h"
#include "policy/aws.h"

#define PAYLOAD_HEADER "X-Amz-Content-Sha256"

/* In place of the body's hash, these say that it is aws-chunked, and how. */
#define STREAMING       "STREAMING-"
#define UNSIGNED_CHUNKS STREAMING "UNSIGNED-PAYLOAD-TRAILER"
#define SIGNED_CHUNKS   STREAMING "AWS4-HMAC-SHA256-PAYLOAD"
#define SIGNED_TRAILERS SIGNED_CHUNKS "-TRAILER"

struct hex_digest {
    char text[2 * sizeof(struct digest) + 1];
};

struct signing {
    char date[sizeof "20150830T123600Z"];
    char *scope;            /* DAY/REGION/SERVICE/aws4_request */
    struct digest key;      /* good for that scope only */
    struct hex_digest last; /* the latest signature */
};

#define DAY_SIZE        8
#define SIGNATURE_SIZE  (2 * sizeof(struct digest))
#define SIZE_DIGITS_MAX 16

#define CHUNK_MARK   ";chunk-signature="
#define TRAILER_MARK "x-amz-trailer-signature:"

static const char malformed[] = "the aws-chunked body is malformed, so it cannot be signed";

static struct hex_digest hex_sha256(struct piece bytes)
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

/* Whatever its result, signing_wipe must follow. */
static bool signing_begin(struct signing *signing, const struct credential *scope,
                          const char *secret, time_t now, struct error *error)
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

static void signing_wipe(struct signing *signing)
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

/*
 * An aws-chunked upload signs each chunk with the signature before it, which the task made with a
 * key of no worth. This replaces each of them in place. A NUL follows the body.
 */
static bool signing_sign_chunks(struct signing *signing, char *body, size_t size,
                                struct error *error)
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

/* S3 signs the path encoded once, and every other service signs it encoded once more. */
static void append_path(struct buffer *out, const char *target, const char *service)
{
    size_t size = strcspn(target, "?");
    CLEANUP(free_text) char *path = xstrndup(target, size);

    if (aws_is_s3(service))
        size = percent_decode(path, size);
    percent_encode(out, path, size, "/");
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void append_query(struct buffer *out, const char *query)
{
    CLEANUP(parameters_free) struct parameters list = {0};
    parameters_parse_query(&list, query);

    /* A space sorts before all that is left unencoded, so names decide first. */
    char **pairs = xcalloc(list.count + 1, sizeof *pairs);
    size_t count = 0;
    for (size_t i = 0; i < list.count; i++) {
        const struct parameter *each = &list.items[i];
        if (!(each->splits & SPLIT_MODERN))
            continue;
        struct buffer pair = {0};
        percent_encode(&pair, each->name, each->name_size, "");
        buffer_append_text(&pair, " ");
        percent_encode(&pair, each->value, each->value_size, "");
        pairs[count++] = pair.data;
    }
    qsort(pairs, count, sizeof *pairs, compare_texts);

    for (size_t i = 0; i < count; i++) {
        pairs[i][strcspn(pairs[i], " ")] = '=';
        buffer_printf(out, "%s%s", i ? "&" : "", pairs[i]);
        free(pairs[i]);
    }
    free(pairs);
}

/* Those that AWS demands. A proxy on the way may change the others. */
static bool is_signed(const char *name)
{
    return strcasecmp(name, "Host") == 0 || strcasecmp(name, "Content-Type") == 0 ||
           strcasecmp(name, "Content-MD5") == 0 || strncasecmp(name, "X-Amz-", 6) == 0;
}

/* Repeated headers keep their order. */
static int compare_headers(const void *a, const void *b)
{
    const struct header *first = *(const struct header *const *)a;
    const struct header *second = *(const struct header *const *)b;

    int order = strcasecmp(first->name, second->name);
    return order ? order : (int)(first - second);
}

static void append_lower_case(struct buffer *out, const char *name)
{
    for (const char *at = name; *at; at++)
        buffer_printf(out, "%c", tolower((unsigned char)*at));
}

/* Each run of blanks becomes one space. */
static void append_value(struct buffer *out, const char *value)
{
    while (*value) {
        size_t size = strcspn(value, " \t");
        buffer_append(out, value, size);
        value += size;

        value += strspn(value, " \t");
        if (*value)
            buffer_append_text(out, " ");
    }
}

static void append_headers(struct buffer *out, struct buffer *names, const struct head *head)
{
    const struct header *sorted[ARRAY_COUNT(head->fields)];
    size_t count = 0;
    for (size_t i = 0; i < head->count; i++)
        if (is_signed(head->fields[i].name))
            sorted[count++] = &head->fields[i];
    qsort(sorted, count, sizeof(struct header *), compare_headers);

    for (size_t i = 0; i < count; i++) {
        bool repeated = i > 0 && strcasecmp(sorted[i]->name, sorted[i - 1]->name) == 0;
        if (repeated) {
            buffer_append_text(out, ",");
        } else {
            if (i > 0)
                buffer_append_text(names, ";");
            append_lower_case(names, sorted[i]->name);

            buffer_append_text(out, "\n");
            append_lower_case(out, sorted[i]->name);
            buffer_append_text(out, ":");
        }
        append_value(out, sorted[i]->value);
    }
}

static void make_canonical(struct buffer *out, struct buffer *names, const struct head *head,
                           const char *service)
{
    buffer_printf(out, "%s\n", head->method);
    append_path(out, head->target, service);
    buffer_append_text(out, "\n");
    append_query(out, target_query(head->target));
    append_headers(out, names, head);
    buffer_printf(out, "\n\n%s\n%s", names->data, head_find(head, PAYLOAD_HEADER));
}

static bool has_signed_chunks(const struct head *head)
{
    const char *payload = head_find(head, PAYLOAD_HEADER);
    return strcmp(payload, SIGNED_CHUNKS) == 0 || strcmp(payload, SIGNED_TRAILERS) == 0;
}

/* A hash in place of a word that names the body's framing would have that framing stored as data.
 */
static bool set_payload_header(struct outgoing *request, struct error *error)
{
    const char *claimed = head_find(&request->head, PAYLOAD_HEADER);
    if (claimed == header_repeated)
        return fail(error, "the " PAYLOAD_HEADER " header is given twice");

    if (!claimed || strncmp(claimed, STREAMING, strlen(STREAMING)) != 0) {
        outgoing_set(request, PAYLOAD_HEADER, hex_sha256(request->body).text);
        return true;
    }
    if (strcmp(claimed, UNSIGNED_CHUNKS) != 0 && !has_signed_chunks(&request->head))
        return fail(error, "cordon cannot sign a body of the kind that " PAYLOAD_HEADER " names");

    outgoing_set(request, PAYLOAD_HEADER, claimed);
    return true;
}

/* The held body is what was approved, and stays as it is. */
static bool sign_chunks(struct outgoing *request, struct signing *signing, struct error *error)
{
    struct buffer *copy = &request->body_copy;
    buffer_append(copy, request->body.data, request->body.size);

    request->body = (struct piece){copy->data, copy->size};
    return signing_sign_chunks(signing, copy->data, copy->size, error);
}

char *sigv4_copy_part(const char *secret, enum aws_part part)
{
    for (enum aws_part skipped = AWS_ID; skipped < part; skipped++) {
        secret = strchrnul(secret, ':');
        if (*secret)
            secret++;
    }
    return xstrndup(secret, part == AWS_TOKEN ? strlen(secret) : strcspn(secret, ":"));
}

bool sigv4_sign(struct outgoing *request, const struct credential *scope, const char *secret,
                time_t now, struct error *error)
{
    CLEANUP(secret_wipe) char *id = sigv4_copy_part(secret, AWS_ID);
    CLEANUP(secret_wipe) char *key = sigv4_copy_part(secret, AWS_KEY);
    CLEANUP(secret_wipe) char *token = sigv4_copy_part(secret, AWS_TOKEN);

    CLEANUP(signing_wipe) struct signing signing;
    if (!signing_begin(&signing, scope, key, now, error))
        return false;

    outgoing_set(request, "X-Amz-Date", signing.date);
    if (!set_payload_header(request, error))
        return false;
    head_remove(&request->head, "X-Amz-Security-Token");
    if (*token)
        outgoing_set(request, "X-Amz-Security-Token", token);

    CLEANUP(buffer_free) struct buffer canonical = {0}, names = {0};
    make_canonical(&canonical, &names, &request->head, scope->service);
    struct hex_digest hash = hex_sha256((struct piece){canonical.data, canonical.size});
    explicit_bzero(canonical.data, canonical.size); /* it may hold the token */
    if (!sign(&signing, "AWS4-HMAC-SHA256", hash.text, error))
        return false;

    CLEANUP(free_text)
    char *authorization = xasprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, "
                                    "Signature=%s",
                                    id, signing.scope, names.data, signing.last.text);
    outgoing_set(request, "Authorization", authorization);

    if (has_signed_chunks(&request->head))
        return sign_chunks(request, &signing, error);
    return true;
}
