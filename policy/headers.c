#include "policy/headers.h"

#include <ctype.h>
#include <string.h>

const char header_repeated[] = "\n";

static const char *find(struct headers headers, const char *name,
                        bool (*is_named)(const char *given, const char *name))
{
    const char *value = NULL;
    for (size_t i = 0; i < headers.count; i++)
        if (is_named(headers.items[i].name, name))
            value = value ? header_repeated : headers.items[i].value;
    return value;
}

static bool name_equals(const char *given, const char *name)
{
    return strcasecmp(given, name) == 0;
}

const char *headers_find(struct headers headers, const char *name)
{
    return find(headers, name, name_equals);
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

const char *headers_mention(struct headers headers, const char *name)
{
    return find(headers, name, header_name_resembles);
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
