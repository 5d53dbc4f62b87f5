/*
 * The server rebuilds a canonical form of the request and checks the signature of that. So this
 * has to build the very same text: the method, the path, the sorted parameters, the sorted headers
 * that are signed, their names, and the hash of the body.
 */
#include "net/broker/credential/sigv4.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "net/broker/credential/signature.h"
#include "net/broker/echo/secrets.h"
#include "policy/aws.h"

#define PAYLOAD_HEADER "X-Amz-Content-Sha256"

/* In place of the body's hash, these say that it is aws-chunked, and how. */
#define STREAMING       "STREAMING-"
#define UNSIGNED_CHUNKS STREAMING "UNSIGNED-PAYLOAD-TRAILER"
#define SIGNED_CHUNKS   STREAMING "AWS4-HMAC-SHA256-PAYLOAD"
#define SIGNED_TRAILERS SIGNED_CHUNKS "-TRAILER"

struct aws_key aws_key_parse(const char *secret)
{
    struct aws_key key = {.text = xstrdup(secret)};
    char *rest = key.text;

    key.id = strsep(&rest, ":");
    key.secret = strsep(&rest, ":");
    key.token = rest ? rest : "";
    return key;
}

void aws_key_wipe(struct aws_key *key)
{
    explicit_bzero((char *)key->secret, strlen(key->secret));
    if (*key->token)
        explicit_bzero((char *)key->token, strlen(key->token));
    free(key->text);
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
    for (const struct parameter *each = list.items; each < list.items + list.count; each++) {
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

bool sigv4_sign(struct outgoing *request, const struct credential *scope, const struct aws_key *key,
                time_t now, struct error *error)
{
    CLEANUP(signing_wipe) struct signing signing;
    if (!signing_begin(&signing, scope, key->secret, now, error))
        return false;

    outgoing_set(request, "X-Amz-Date", signing.date);
    if (!set_payload_header(request, error))
        return false;
    head_remove(&request->head, "X-Amz-Security-Token");
    if (*key->token)
        outgoing_set(request, "X-Amz-Security-Token", key->token);

    CLEANUP(buffer_free) struct buffer canonical = {0}, names = {0};
    make_canonical(&canonical, &names, &request->head, scope->service);
    bool made =
        signing_sign_request(&signing, (struct piece){canonical.data, canonical.size}, error);
    explicit_bzero(canonical.data, canonical.size); /* it may hold the token */
    if (!made)
        return false;

    CLEANUP(free_text)
    char *authorization = xasprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, "
                                    "Signature=%s",
                                    key->id, signing.scope, names.data, signing.last.text);
    outgoing_set(request, "Authorization", authorization);

    if (has_signed_chunks(&request->head))
        return sign_chunks(request, &signing, error);
    return true;
}
