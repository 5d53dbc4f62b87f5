/*
 * The server rebuilds a canonical form of the request and checks the signature of that. So this
 * has to build the very same text: the method, the path, the sorted parameters, the sorted headers
 * that are signed, their names, and the hash of the body.
 */
#include "net/broker/credential/sigv4.h"

#include <ctype.h>
#include <sodium/crypto_auth_hmacsha256.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "net/broker/echo/secrets.h"
#include "policy/aws.h"

#define PAYLOAD_HEADER "X-Amz-Content-Sha256"

/* In place of the body's hash, these say that it is aws-chunked, and how. */
#define STREAMING       "STREAMING-"
#define UNSIGNED_CHUNKS STREAMING "UNSIGNED-PAYLOAD-TRAILER"
#define SIGNED_CHUNKS   STREAMING "AWS4-HMAC-SHA256-PAYLOAD"
#define SIGNED_TRAILERS SIGNED_CHUNKS "-TRAILER"

#define DAY_SIZE        8
#define SIGNATURE_SIZE  (2 * sizeof(struct digest))
#define SIZE_DIGITS_MAX 16

#define CHUNK_MARK   ";chunk-signature="
#define TRAILER_MARK "x-amz-trailer-signature:"

struct signing {
    const char *date;
    char *scope;                   /* DAY/REGION/SERVICE/aws4_request */
    struct digest key;             /* good for that scope only */
    char last[SIGNATURE_SIZE + 1]; /* the latest signature */
};

/* Its text is bare digits, with no "sha256:". */
static struct digest_text hex_sha256(const char *bytes, size_t size)
{
    struct digest digest = sha256_of(bytes, size);
    struct digest_text hex;
    text_hex(hex.text, digest.bytes, sizeof digest.bytes);
    return hex;
}

/* `out` may be the key itself. */
static void authenticate(const void *key, size_t key_size, const char *text, struct digest *out)
{
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, key, key_size);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)text, strlen(text));
    crypto_auth_hmacsha256_final(&state, out->bytes);
    explicit_bzero(&state, sizeof state);
}

static void signing_begin(struct signing *signing, const struct credential *scope,
                          const char *secret)
{
    CLEANUP(free_text) char *day = xstrndup(signing->date, DAY_SIZE);
    signing->scope = xasprintf("%s/%s/%s/aws4_request", day, scope->region, scope->service);

    /* Each part of the scope is signed with the result of the one before. */
    CLEANUP(secret_wipe) char *first_key = xasprintf("AWS4%s", secret);
    struct digest *key = &signing->key;
    authenticate(first_key, strlen(first_key), day, key);
    authenticate(key, sizeof *key, scope->region, key);
    authenticate(key, sizeof *key, scope->service, key);
    authenticate(key, sizeof *key, "aws4_request", key);
}

static void signing_wipe(struct signing *signing)
{
    free(signing->scope);
    explicit_bzero(signing, sizeof *signing);
}

/* `lines` are those that follow the scope in the string to sign. */
static void sign(struct signing *signing, const char *algorithm, const char *lines)
{
    CLEANUP(free_text)
    char *text = xasprintf("%s\n%s\n%s\n%s", algorithm, signing->date, signing->scope, lines);

    struct digest signature;
    authenticate(&signing->key, sizeof signing->key, text, &signature);
    text_hex(signing->last, signature.bytes, sizeof signature.bytes);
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
static bool sign_chunk(struct signing *signing, char **at, const char *end, size_t *size)
{
    size_t digits = strspn(*at, "0123456789abcdefABCDEF");
    if (!digits || digits > SIZE_DIGITS_MAX)
        return false;
    *size = strtoull(*at, at, 16);

    if (!skip(at, CHUNK_MARK))
        return false;
    char *signature = take_signature(at);
    if (!signature || *size > (size_t)(end - *at))
        return false;

    CLEANUP(free_text)
    char *lines =
        xasprintf("%s\n%s\n%s", signing->last, hex_sha256("", 0).text, hex_sha256(*at, *size).text);
    sign(signing, "AWS4-HMAC-SHA256-PAYLOAD", lines);

    memcpy(signature, signing->last, SIGNATURE_SIZE);
    *at += *size;
    return true;
}

/* What is signed is each trailer with one LF, although clients end the lines in several ways. */
static bool sign_trailers(struct signing *signing, char *trailers)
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
        return false;

    struct digest_text hash = hex_sha256(canonical.data, canonical.size);
    CLEANUP(free_text) char *lines = xasprintf("%s\n%s", signing->last, hash.text);
    sign(signing, "AWS4-HMAC-SHA256-TRAILER", lines);

    memcpy(signature, signing->last, SIGNATURE_SIZE);
    return true;
}

/*
 * An aws-chunked upload signs each chunk with the signature before it, which the task made with a
 * key of no worth. This replaces each of them, in a copy: the held body is what was approved, and
 * stays as it is. False if the body is malformed.
 */
static bool sign_chunks(struct signing *signing, struct outgoing *request)
{
    struct buffer *copy = &request->body_copy;
    buffer_append(copy, request->body.data, request->body.size);
    request->body.data = copy->data;

    char *at = copy->data;
    for (;;) {
        size_t chunk_size;
        if (!sign_chunk(signing, &at, copy->data + copy->size, &chunk_size))
            return false;
        if (!chunk_size)
            return sign_trailers(signing, at);
        if (!skip(&at, "\r\n"))
            return false;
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

static void set_header(struct head *head, const char *name, const char *value)
{
    head_remove(head, name);
    head_add(head, name, value);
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

    if (!claimed || !text_starts_with(claimed, STREAMING)) {
        request->body_hash = hex_sha256(request->body.data, request->body.size);
        claimed = request->body_hash.text;
    } else if (strcmp(claimed, UNSIGNED_CHUNKS) != 0 && !has_signed_chunks(&request->head)) {
        return fail(error, "cordon cannot sign a body of the kind that " PAYLOAD_HEADER " names");
    }

    set_header(&request->head, PAYLOAD_HEADER, claimed);
    return true;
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
    request->token = sigv4_copy_part(secret, AWS_TOKEN);

    struct tm parts;
    strftime(request->date, sizeof request->date, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
    set_header(&request->head, "X-Amz-Date", request->date);
    if (!set_payload_header(request, error))
        return false;
    head_remove(&request->head, "X-Amz-Security-Token");
    if (*request->token)
        head_add(&request->head, "X-Amz-Security-Token", request->token);

    CLEANUP(buffer_free) struct buffer canonical = {0}, names = {0};
    make_canonical(&canonical, &names, &request->head, scope->service);
    struct digest_text hash = hex_sha256(canonical.data, canonical.size);
    explicit_bzero(canonical.data, canonical.size); /* it may hold the token */

    CLEANUP(signing_wipe) struct signing signing = {.date = request->date};
    signing_begin(&signing, scope, key);
    sign(&signing, "AWS4-HMAC-SHA256", hash.text);
    request->credential =
        xasprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s", id,
                  signing.scope, names.data, signing.last);
    set_header(&request->head, "Authorization", request->credential);

    if (has_signed_chunks(&request->head) && !sign_chunks(&signing, request))
        return fail(error, "the aws-chunked body is malformed, so it cannot be signed");
    return true;
}
