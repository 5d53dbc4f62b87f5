/* AWS Signature Version 4, in headers. */
#include <ctype.h>
#include <openssl/hmac.h>

#include "base/text.h"
#include "net/broker/broker.h"
#include "policy/target.h"

#define DAY_SIZE 8

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void append_query(struct buffer *out, const char *query)
{
    char **pairs = xcalloc(strlen(query) + 1, sizeof *pairs);
    size_t count = 0;
    for (struct parameter parameter = {0}; query_next(&query, "&", &parameter);) {
        /* A space sorts before all that is left unencoded, so names decide first. */
        struct buffer pair = {0};
        percent_encode(&pair, parameter.name.data, parameter.name.size, "");
        buffer_append_text(&pair, " ");
        percent_encode(&pair, parameter.value.data, parameter.value.size, "");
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

/* Repeated headers keep their order. */
static int compare_fields(const void *a, const void *b)
{
    const struct field *first = *(struct field *const *)a, *second = *(struct field *const *)b;
    return strcasecmp(first->name, second->name) ?: (int)(first - second);
}

static void append_headers(struct buffer *out, struct buffer *names, const struct head *head)
{
    const struct field *fields[ARRAY_COUNT(head->fields)];
    size_t count = 0;
    for (const struct field *field = head->fields; field < head->fields + head->count; field++)
        if (!strcasecmp(field->name, "Host") || !strcasecmp(field->name, "Content-Type") ||
            !strcasecmp(field->name, "Content-MD5") || !strncasecmp(field->name, "X-Amz-", 6))
            fields[count++] = field;
    qsort(fields, count, sizeof(struct field *), compare_fields);
    for (size_t i = 0; i < count; i++) {
        if (i && strcasecmp(fields[i]->name, fields[i - 1]->name) == 0) {
            buffer_append_text(out, ",");
        } else {
            buffer_append_text(names, i ? ";" : "");
            size_t start = names->size;
            for (const char *at = fields[i]->name; *at; at++)
                buffer_printf(names, "%c", tolower((unsigned char)*at));
            buffer_printf(out, "\n%s:", names->data + start);
        }
        for (const char *at = fields[i]->value; *at; at++)
            if (!isblank((unsigned char)at[0]) || !isblank((unsigned char)at[1]))
                buffer_append(out, isblank((unsigned char)*at) ? " " : at, 1);
    }
}

static void hash_hex(char *out, const struct buffer *bytes)
{
    text_hex(out, sha256_of(bytes->data, bytes->size).bytes, sizeof(struct digest));
}

/* Each text is signed with the result of the one before. */
static void sign_chain(char *out, const char *secret, const char *const *texts)
{
    CLEANUP(free_text) char *first = xasprintf("AWS4%s", secret);
    struct digest key = {0}, next = {0};
    for (size_t i = 0; texts[i]; i++, key = next)
        HMAC(EVP_sha256(), i ? (void *)key.bytes : first,
             (int)(i ? sizeof key.bytes : strlen(first)), (const unsigned char *)texts[i],
             strlen(texts[i]), next.bytes, NULL);
    text_hex(out, key.bytes, sizeof key.bytes);
}

/* With no value, only removes the header. */
static void replace(struct head *head, const char *name, const char *value)
{
    head_remove(head, name);
    if (value && *value)
        head_add(head, name, value);
}

void sigv4_sign(const struct request *request, struct head *head, time_t now,
                struct signature *signature)
{
    static const char trailer[] = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"; /* also tells the format */
    const struct credential *scope = &request->route->grant->credential;
    char *token = signature->key = xstrdup(request->route->credential);
    const char *id = strsep(&token, ":"), *secret = strsep(&token, ":");
    const char *payload =
        head_lists(head, "X-Amz-Content-Sha256", trailer) ? trailer : signature->payload;
    hash_hex(signature->payload, &request->body);
    strftime(signature->date, sizeof signature->date, "%Y%m%dT%H%M%SZ",
             gmtime_r(&now, &(struct tm){0}));
    replace(head, "X-Amz-Date", signature->date);
    replace(head, "X-Amz-Content-Sha256", payload);
    replace(head, "X-Amz-Security-Token", token);

    CLEANUP(buffer_free) struct buffer canonical = {0}, names = {0};
    buffer_printf(&canonical, "%s\n", head->method);
    /* S3 signs the path encoded once, and every other service signs it encoded once more. */
    size_t size = strcspn(head->target, "?");
    CLEANUP(free_text) char *path = xstrndup(head->target, size);
    percent_encode(&canonical, path,
                   strcmp(scope->service, "s3") == 0 ? percent_decode(path, size) : size, "/");
    buffer_append_text(&canonical, "\n");
    append_query(&canonical, target_query(head->target));
    append_headers(&canonical, &names, head);
    buffer_printf(&canonical, "\n\n%s\n%s", names.data, payload);

    char hex[sizeof signature->payload];
    hash_hex(hex, &canonical);
    CLEANUP(free_text) char *day = xstrndup(signature->date, DAY_SIZE);
    CLEANUP(free_text)
    char *use = xasprintf("%s/%s/%s/aws4_request", day, scope->region, scope->service);
    CLEANUP(free_text)
    char *text = xasprintf("AWS4-HMAC-SHA256\n%s\n%s\n%s", signature->date, use, hex);
    sign_chain(hex, secret,
               (const char *[]){day, scope->region, scope->service, "aws4_request", text, NULL});
    signature->authorization =
        xasprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s", id, use,
                  names.data, hex);
    replace(head, "Authorization", signature->authorization);
}
