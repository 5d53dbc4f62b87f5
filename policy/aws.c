#include "policy/aws.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/address.h"
#include "policy/host.h"

#define TARGET_HEADER  "X-Amz-Target"
#define BUCKET_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

/* A presigned request carries its headers as parameters. */
static const char *const operation_parameters[] = {"Action", "Operation", TARGET_HEADER, NULL};

bool aws_is_s3(const char *service)
{
    static const char *const names[] = {"s3", "s3-object-lambda", "s3-outposts", "s3express", NULL};
    return text_is_among(service, names);
}

bool aws_may_read_form(const char *content_type)
{
    if (!content_type || strcasestr(content_type, "form"))
        return true;
    return !strcasestr(content_type, "json") && !strcasestr(content_type, "xml") &&
           !strcasestr(content_type, "cbor");
}

const char *aws_unnamed_operation(const char *rule, const struct arguments *arguments)
{
    if (headers_mention(arguments->headers, TARGET_HEADER) &&
        !rule_names(rule, CONDITION_HEADER, TARGET_HEADER))
        return TARGET_HEADER;

    for (size_t i = 0; operation_parameters[i]; i++) {
        const char *name = operation_parameters[i];
        if (rule_names(rule, CONDITION_FORM, name))
            continue;
        if (parameters_mention(&arguments->query, name) && !rule_names(rule, CONDITION_QUERY, name))
            return name;
        if (arguments->form_state != FORM_ABSENT && arguments_body_mentions(arguments, name))
            return name;
    }
    return NULL;
}

bool aws_condition_is_operation(const struct condition *condition)
{
    return text_is_among(condition->name, operation_parameters);
}

static void describe(struct buffer *out, const char *place, const char *name, const char *value)
{
    buffer_printf(out, " %s:", place);
    percent_encode(out, name, strlen(name), "");
    buffer_append_text(out, "=");
    percent_encode(out, value, strlen(value), "");
}

static const struct parameter *find_parameter(const struct parameters *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcasecmp(list->items[i].name, name) == 0)
            return &list->items[i];
    return NULL;
}

void aws_describe_operation(struct buffer *out, const struct arguments *arguments)
{
    const char *target = headers_find(arguments->headers, TARGET_HEADER);
    if (target && target != header_repeated)
        describe(out, "header", TARGET_HEADER, target);

    for (size_t i = 0; operation_parameters[i]; i++) {
        const struct parameter *found = find_parameter(&arguments->query, operation_parameters[i]);
        if (!found)
            found = find_parameter(&arguments->form, operation_parameters[i]);
        if (found)
            describe(out, "form", found->name, found->value);
    }
}

const char *aws_copy_header(struct headers headers)
{
    /* Google's storage takes requests that are signed in the same way. */
    const char *amazon = headers_mention(headers, "x-amz-copy-source");
    const char *google = headers_mention(headers, "x-goog-copy-source");
    if (amazon && google)
        return header_repeated;
    return amazon ? amazon : google;
}

static bool is_s3_label(const char *label)
{
    return strncmp(label, "s3.", 3) == 0 || strncmp(label, "s3-", 3) == 0 ||
           strncmp(label, "s3express-", strlen("s3express-")) == 0;
}

/* In BUCKET.s3.REGION.amazonaws.com and the like, returns what follows BUCKET. Otherwise NULL. */
static const char *find_bucket_end(const char *host)
{
    const char *end = NULL;
    for (const char *dot = strchr(host, '.'); dot; dot = strchr(dot + 1, '.'))
        if (is_s3_label(dot + 1))
            end = dot;
    return end;
}

/* Whether the host surely has no bucket in its name, so that the path begins with one. */
static bool is_path_style(const char *host)
{
    struct in6_addr unused;
    return is_s3_label(host) || strchr(host, '.') == strrchr(host, '.') ||
           address_parse(host, &unused);
}

const char *aws_copy_source(const char *value, const char *host, const char *granted_host,
                            struct copy_source *source)
{
    /* The value is BUCKET/KEY. Some clients encode its slashes too. */
    if (*value == '/')
        value++;
    size_t bucket_size = strspn(value, BUCKET_LETTERS);
    const char *key = value + bucket_size;
    if (*key == '/')
        key++;
    else if (strncasecmp(key, "%2F", 3) == 0)
        key += 3;
    if (!bucket_size || key == value + bucket_size)
        return "it is not BUCKET/KEY";

    const char *bucket_end = find_bucket_end(host);
    if (!bucket_end) {
        buffer_printf(&source->target, "/%.*s/%s", (int)bucket_size, value, key);
        source->needs_named_bucket = !is_path_style(host);
        return NULL;
    }

    CLEANUP(free_text) char *source_host = xasprintf("%.*s%s", (int)bucket_size, value, bucket_end);
    if (!host_matches(granted_host, source_host))
        return "it is in a bucket that this grant does not name";
    buffer_printf(&source->target, "/%s", key);
    return NULL;
}
