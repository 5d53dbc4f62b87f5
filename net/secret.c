/* The launcher checks a secret before it starts a task, and the broker checks it again. */
#include <ctype.h>
#include <string.h>

#include "net/launcher_protocol.h"

/* A secret goes into a header, where a line break would begin another. */
static bool has_control_character(const char *value)
{
    for (const char *at = value; *at; at++)
        if (iscntrl((unsigned char)*at))
            return true;
    return false;
}

static bool is_aws_key(const char *value)
{
    const char *colon = strchr(value, ':');
    return colon && colon != value && colon[1] && colon[1] != ':';
}

bool secret_check(const struct grant *grant, const char *value, struct error *error)
{
    size_t size = strlen(value);
    if (!size || size > NET_SECRET_MAX)
        return fail(error, "the secret for %s must have from 1 to %llu bytes", grant->name,
                    NET_SECRET_MAX);

    if (has_control_character(value))
        return fail(error, "the secret for %s has a line break or another control character",
                    grant->name);

    if (grant->credential.kind == CREDENTIAL_SIGV4 && !is_aws_key(value))
        return fail(error, "the secret for %s must be KEY_ID:SECRET_KEY or KEY_ID:SECRET_KEY:TOKEN",
                    grant->name);
    return true;
}
