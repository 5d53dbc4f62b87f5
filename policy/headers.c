#include "policy/headers.h"

#include <ctype.h>
#include <string.h>

const char header_repeated[] = "\n";

const char *headers_find(struct headers headers, const char *name)
{
    const char *value = NULL;
    for (size_t i = 0; i < headers.count; i++) {
        if (strcasecmp(headers.items[i].name, name) != 0)
            continue;
        if (value)
            return header_repeated;
        value = headers.items[i].value;
    }
    return value;
}

static int fold(char c)
{
    if (ispunct((unsigned char)c))
        return '-';
    return tolower((unsigned char)c);
}

bool header_name_resembles(const char *given, const char *name)
{
    while (*given && fold(*given) == fold(*name)) {
        given++;
        name++;
    }
    return !*given && !*name;
}

bool headers_mention(struct headers headers, const char *name)
{
    for (size_t i = 0; i < headers.count; i++)
        if (header_name_resembles(headers.items[i].name, name))
            return true;
    return false;
}

bool content_type_is(const char *content_type, const char *type)
{
    if (!content_type || strncasecmp(content_type, type, strlen(type)) != 0)
        return false;

    const char *rest = content_type + strlen(type);
    if (!*rest)
        return true;
    return *rest == ';' && strcasecmp(rest + strspn(rest, "; "), "charset=utf-8") == 0;
}
