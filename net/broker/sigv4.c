#include "net/broker/sigv4.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "net/broker/redact.h"
#include "policy/target.h"

#define DAY_SIZE 8

/* S3 signs the path encoded once, and every other service signs it encoded once more. */
static void append_path(struct buffer *out, const char *target, bool s3)
{
    char *path = xstrndup(target, strcspn(target, "?"));
    percent_encode(out, path, s3 ? percent_decode(path, strlen(path)) : strlen(path), "/");
    free(path);
}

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
    int order = strcasecmp(first->name, second->name);
    return order ? order : (int)(first - second);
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
    struct digest digest = sha256_of(bytes->data, bytes->size);
    text_hex(out, digest.bytes, sizeof digest.bytes);
}

/* Each text is signed with the result of the one before. */
static void sign_chain(char *out, const char *secret, const char *const *texts)
{
    char *first = xasprintf("AWS4%s", secret);
    struct digest key = {0}, next = {0};
    for (size_t i = 0; texts[i]; i++, key = next)
        HMAC(EVP_sha256(), i ? (void *)key.bytes : first,
             (int)(i ? sizeof key.bytes : strlen(first)), (const unsigned char *)texts[i],
             strlen(texts[i]), next.bytes, NULL);
    text_hex(out, key.bytes, sizeof key.bytes);
    free(first);
}

/* Returns what stands for the payload. */
static const char *replace_headers(struct head *head, const struct buffer *body, const char *token,
                                   time_t now, struct signature *signature)
{
    static const char trailer[] = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"; /* also tells the format */
    const char *payload =
        head_lists(head, "X-Amz-Content-Sha256", trailer) ? trailer : signature->payload;
    hash_hex(signature->payload, body);
    strftime(signature->date, sizeof signature->date, "%Y%m%dT%H%M%SZ",
             gmtime_r(&now, &(struct tm){0}));
    const struct field own[] = {{"X-Amz-Date", signature->date},
                                {"X-Amz-Content-Sha256", payload},
                                {"X-Amz-Security-Token", token},
                                {"Authorization", NULL}};
    for (size_t i = 0; i < ARRAY_COUNT(own); i++) {
        head_remove(head, own[i].name);
        if (own[i].value)
            head_add(head, own[i].name, own[i].value);
    }
    return payload;
}

void sigv4_sign(struct head *head, const struct buffer *body, const struct credential *scope,
                const struct sigv4_key *key, time_t now, struct signature *signature)
{
    const char *payload = replace_headers(head, body, key->token, now, signature);
    struct buffer request = {0}, names = {0};
    buffer_printf(&request, "%s\n", head->method);
    append_path(&request, head->target, strcmp(scope->service, "s3") == 0);
    buffer_append_text(&request, "\n");
    append_query(&request, target_query(head->target));
    append_headers(&request, &names, head);
    buffer_printf(&request, "\n\n%s\n%s", names.data, payload);

    char hex[sizeof signature->payload], day[DAY_SIZE + 1] = "";
    hash_hex(hex, &request);
    memcpy(day, signature->date, DAY_SIZE);
    char *path = xasprintf("%s/%s/%s/aws4_request", day, scope->region, scope->service);
    char *text = xasprintf("AWS4-HMAC-SHA256\n%s\n%s\n%s", signature->date, path, hex);
    sign_chain(hex, key->secret,
               (const char *[]){day, scope->region, scope->service, "aws4_request", text, NULL});
    buffer_printf(&signature->authorization,
                  "AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s", key->id,
                  path, names.data, hex);
    head_add(head, "Authorization", signature->authorization.data);
    free(text);
    free(path);
    buffer_free(&names);
    buffer_free(&request);
}
