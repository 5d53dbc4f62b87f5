#include "policy/parameters.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/target.h"

/* Decodes a name or a value into the room, which it moves on. */
static const char *decode(char **room, const char *text, size_t size, size_t *decoded_size)
{
    char *decoded = *room;
    for (size_t i = 0; i < size; i++)
        decoded[i] = (char)(text[i] == '+' ? ' ' : text[i]);

    *decoded_size = percent_decode(decoded, size);
    decoded[*decoded_size] = '\0';
    *room += *decoded_size + 1;
    return decoded;
}

static void add_pair(struct parameters *list, char **room, const char *text, size_t size,
                     unsigned splits)
{
    if (!size || list->count > PARAMETERS_MAX)
        return;

    const char *equals = memchr(text, '=', size);
    size_t name_size = equals ? (size_t)(equals - text) : size;
    size_t value_start = MIN(name_size + 1, size);

    struct parameter *pair = &list->items[list->count++];
    pair->name = decode(room, text, name_size, &pair->name_size);
    pair->value = decode(room, text + value_start, size - value_start, &pair->value_size);
    pair->splits = splits;
}

static size_t size_before(const char *text, size_t size, char separator)
{
    const char *found = memchr(text, separator, size);
    return found ? (size_t)(found - text) : size;
}

/* Adds what lies between two "&": one pair to a modern server, and perhaps several to an old. */
static void add_part(struct parameters *list, char **room, const char *text, size_t size)
{
    if (!memchr(text, ';', size)) {
        add_pair(list, room, text, size, SPLIT_MODERN | SPLIT_OLD);
        return;
    }

    add_pair(list, room, text, size, SPLIT_MODERN);
    for (size_t at = 0; at < size;) {
        size_t pair_size = size_before(text + at, size - at, ';');
        add_pair(list, room, text + at, pair_size, SPLIT_OLD);
        at += pair_size + 1;
    }
}

bool parameters_parse(struct parameters *list, const char *text, size_t size)
{
    if (!size)
        return true;

    /* Each byte is in at most two pairs, and each pair has two NULs. */
    size_t most = MIN(2 * size, PARAMETERS_MAX + 1);
    list->items = xreallocarray(NULL, most, sizeof *list->items);
    list->text = xreallocarray(NULL, 2, size + most);

    char *room = list->text;
    for (size_t at = 0; at < size && list->count <= PARAMETERS_MAX;) {
        size_t part_size = size_before(text + at, size - at, '&');
        add_part(list, &room, text + at, part_size);
        at += part_size + 1;
    }
    return list->count <= PARAMETERS_MAX;
}

void parameters_parse_query(struct parameters *list, const char *query)
{
    _Static_assert(2 * TARGET_SIZE_MAX <= PARAMETERS_MAX, "a query always fits");
    parameters_parse(list, query, strlen(query));
}

void parameters_free(struct parameters *list)
{
    free(list->items);
    free(list->text);
    *list = (struct parameters){0};
}

/* PHP reads some punctuation in a name as "_". */
static bool stands_for_underscore(char given, bool first)
{
    return given == '.' || (!first && (given == ' ' || given == '+' || given == '['));
}

const char *parameter_skip_name(const char *given, const char *name)
{
    for (const char *wanted = name; *wanted; wanted++) {
        /* In a multipart form a backslash quotes the next character. */
        if (*given == '\\')
            given++;

        bool same = tolower((unsigned char)*given) == tolower((unsigned char)*wanted);
        bool alike = *wanted == '_' && stands_for_underscore(*given, wanted == name);
        if (!same && !alike)
            return NULL;
        given++;
    }
    return given;
}

bool parameter_name_resembles(const char *given, const char *name)
{
    /* Some servers read name[0], or even [name], as name. */
    given += strspn(given, " []");
    name += strspn(name, " []");

    const char *rest = parameter_skip_name(given, name);
    return rest && (!*rest || *rest == '[' || *rest == ']');
}

bool parameters_mention(const struct parameters *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (parameter_name_resembles(list->items[i].name, name))
            return true;
    return false;
}
