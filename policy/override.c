#include "policy/override.h"

#include <string.h>

/* clang-format off */
static const char *const override_headers[] = {
    /* The method. */
    "X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override", "X-Original-Method",
    "X-Forwarded-Method",
    /* The path. */
    "X-Original-URL", "X-Original-URI", "X-Rewrite-URL", "X-Forwarded-URI", "X-Forwarded-Path",
    "X-Forwarded-Prefix", "X-Envoy-Original-Path",
    /* The host. */
    "X-Forwarded-Host", "X-Original-Host", "X-Host", "Forwarded",
};
/* clang-format on */

const char *const override_fields[] = {
    "_method",     /* Rails, Laravel, Symfony, Spring and Express */
    "$httpMethod", /* Google's APIs */
    "_HttpMethod", /* Salesforce */
    NULL,
};

/* Beyond the names of those fields and headers, which some servers take from the query too. */
static const char *const override_parameters[] = {
    "$httpHeaders", /* Google's APIs add the headers that it lists */
    "x-amz-copy-source",
};

bool override_check_headers(struct headers headers, struct error *error)
{
    for (size_t i = 0; i < ARRAY_COUNT(override_headers); i++)
        if (headers_mention(headers, override_headers[i]))
            return fail(error, "the %s header could carry the request past a rule",
                        override_headers[i]);

    /* A server behind CGI takes Content_Type for the header that says how to read the body. */
    for (size_t i = 0; i < headers.count; i++) {
        const char *name = headers.items[i].name;
        if (strncasecmp(name, "Content", strlen("Content")) == 0 && strpbrk(name, "!#$%&'*+.^_`|~"))
            return fail(error, "the %.200s header could be taken for another", name);
    }
    return true;
}

bool override_check_query(const struct parameters *query, struct error *error)
{
    for (const char *const *name = override_fields; *name; name++)
        if (parameters_mention(query, *name))
            return fail(error, "a %s parameter could override the method", *name);

    for (size_t i = 0; i < ARRAY_COUNT(override_parameters); i++)
        if (parameters_mention(query, override_parameters[i]))
            return fail(error, "a %s parameter could carry the request past a rule",
                        override_parameters[i]);

    for (size_t i = 0; i < ARRAY_COUNT(override_headers); i++) {
        const char *name = override_headers[i];
        if (strstr(name, "Method") && parameters_mention(query, name))
            return fail(error, "a %s parameter could override the method", name);
    }
    return true;
}
