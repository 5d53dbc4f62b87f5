/* The launcher checks a secret before it starts a task, and the broker checks it again. */
#include <ctype.h>
#include <string.h>

#include "net/launcher_protocol.h"
#include "policy/table.h"

/*
 * Returns how many lines it has, or 0 if one is empty or has a control character. A line goes into
 * a header, where a line break would begin another.
 */
static size_t count_plain_lines(const char *value)
{
    const char *at = value;
    for (size_t count = 1;; count++) {
        const char *start = at;
        while (*at && !iscntrl((unsigned char)*at))
            at++;
        if (at == start)
            return 0;
        if (!*at)
            return count;

        if (*at == '\r')
            at++;
        if (*at != '\n')
            return 0;
        at++;
    }
}

static bool is_aws_key(const char *value)
{
    const char *colon = strchr(value, ':');
    return colon && colon != value && colon[1] && colon[1] != ':';
}

/* Returns what the secret must be, if it is not. The broker parses a certificate in full. */
static const char *check_form(const struct credential *form, const char *value)
{
    size_t lines = count_plain_lines(value);

    if (form->kind == CREDENTIAL_CERTIFICATE) {
        bool whole = strstr(value, TABLE_CA_BEGIN) && strstr(value, "PRIVATE KEY-----");
        return whole ? NULL : "must be a certificate and its private key, as PEM";
    }
    if (form->kind == CREDENTIAL_HEADERS)
        return lines == form->header_count ? NULL : "must have one line for each of its headers";
    if (form->kind == CREDENTIAL_OAUTH && form->oauth.flow == OAUTH_REFRESH_TOKEN) {
        bool fits = lines == 1 || lines == 2;
        return fits ? NULL : "must be the refresh token, and on a second line any client secret";
    }

    if (lines != 1)
        return "has a line break or another control character";
    if (form->kind == CREDENTIAL_SIGV4 && !is_aws_key(value))
        return "must be KEY_ID:SECRET_KEY or KEY_ID:SECRET_KEY:TOKEN";
    return NULL;
}

bool secret_check(const struct grant *grant, const char *value, struct error *error)
{
    size_t size = strlen(value);
    if (!size || size > NET_SECRET_MAX)
        return fail(error, "the secret for %s must have from 1 to %llu bytes", grant->name,
                    NET_SECRET_MAX);

    const char *problem = check_form(&grant->credential, value);
    if (problem)
        return fail(error, "the secret for %s %s", grant->name, problem);
    return true;
}
