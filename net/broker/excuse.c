#include "net/broker/excuse.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"

#define AWS_SCOPE_END "/aws4_request"

static bool field_has(const struct head *request, const char *name, const char *part)
{
    return strstr(head_find(request, name) ?: "", part) != NULL;
}

static bool is_from_git(const struct head *request)
{
    return strncmp(head_find(request, "User-Agent") ?: "", "git/", strlen("git/")) == 0;
}

/* client-go ends its name with "kubernetes/" and a commit, whichever program it is in. */
static bool is_from_kubernetes(const struct head *request)
{
    return field_has(request, "User-Agent", " kubernetes/");
}

/* The service that the request is signed for, by the grant or by the guest; or NULL. */
static char *find_aws_service(const struct head *request, const struct grant *grant)
{
    if (grant && grant->credential.kind == CREDENTIAL_SIGV4)
        return xstrdup(grant->credential.service);

    /* With any other credential the header may hold a secret by now, and is not looked at. */
    if (grant && grant->credential.kind != CREDENTIAL_NONE)
        return NULL;

    const char *signature = head_find(request, "Authorization") ?: "";
    const char *end = strstr(signature, AWS_SCOPE_END);
    const char *slash = end ? memrchr(signature, '/', (size_t)(end - signature)) : NULL;
    return slash ? xstrndup(slash + 1, (size_t)(end - slash - 1)) : NULL;
}

static const char *aws_code(const struct excuse *excuse)
{
    return excuse->denied ? "AccessDenied" : "BadGateway";
}

static void append_xml_text(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '&' || *text == '<' || *text == '>')
            buffer_printf(out, "&#%d;", *text);
        else if ((unsigned char)*text < ' ' && *text != '\n')
            buffer_append_text(out, "?"); /* XML 1.0 §2.2 has no way to write it */
        else
            buffer_append(out, text, 1);
    }
}

static const char *write_xml(struct buffer *body, const struct excuse *excuse, const char *before,
                             const char *after)
{
    buffer_printf(body, "%s<Error><Code>%s</Code><Message>", before, aws_code(excuse));
    append_xml_text(body, excuse->message);
    buffer_printf(body, "</Message></Error>%s\n", after);
    return "application/xml";
}

static const char *write_json(struct buffer *body, const struct excuse *excuse)
{
    json_append_line(body, excuse->facts);
    return "application/json";
}

/* The protocols are Smithy's: restXml, ec2Query, awsQuery, and the two that use JSON. */
static const char *write_for_aws(struct buffer *body, const struct excuse *excuse,
                                 const struct head *request, const char *service)
{
    if (strcmp(service, "s3") == 0)
        return write_xml(body, excuse, "", "");
    if (strcmp(service, "ec2") == 0)
        return write_xml(body, excuse, "<Response><Errors>", "</Errors></Response>");

    bool is_rest_xml = strcmp(service, "route53") == 0 || strcmp(service, "cloudfront") == 0;
    if (is_rest_xml || field_has(request, "Content-Type", "x-www-form-urlencoded"))
        return write_xml(body, excuse, "<ErrorResponse>", "</ErrorResponse>");

    json_set_text(excuse->facts, "__type", aws_code(excuse));
    json_set_text(excuse->facts, "code", aws_code(excuse));
    json_set_text(excuse->facts, "message", excuse->message);
    return write_json(body, excuse);
}

const char *excuse_write(struct buffer *body, const struct excuse *excuse,
                         const struct head *request, const struct grant *grant)
{
    /* kubectl would show a Status too, but not while it finds out which APIs a server has. */
    if (is_from_git(request) || is_from_kubernetes(request)) {
        buffer_printf(body, "%s\n", excuse->message);
        return "text/plain; charset=utf-8";
    }

    CLEANUP(free_text) char *service = find_aws_service(request, grant);
    if (service)
        return write_for_aws(body, excuse, request, service);
    return write_json(body, excuse);
}
