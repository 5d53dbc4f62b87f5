#include <ctype.h>
#include <string.h>

#include "net/launcher_protocol.h"

bool secret_check(const struct grant *grant, const char *value, struct error *error)
{
    size_t size = strlen(value);
    if (!size || size > NET_SECRET_MAX)
        return fail(error, "the secret for %s must have from 1 to %llu bytes", grant->name,
                    NET_SECRET_MAX);
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)value[i]))
            return fail(error, "the secret for %s has a line break or another control character",
                        grant->name);
    const char *colon = strchr(value, ':');
    if (grant->credential.kind == CREDENTIAL_SIGV4 &&
        (!colon || colon == value || !colon[1] || colon[1] == ':'))
        return fail(error, "the secret for %s must be KEY_ID:SECRET_KEY or KEY_ID:SECRET_KEY:TOKEN",
                    grant->name);
    return true;
}
