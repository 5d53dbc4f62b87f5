#include "net/broker/echo/secrets.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

void secret_wipe(char **text)
{
    if (*text)
        explicit_bzero(*text, strlen(*text));
    free(*text);
    *text = NULL;
}

static void forget(struct secrets *secrets, size_t index)
{
    struct secret *item = &secrets->items[index];
    secret_wipe(&item->text);

    secrets->count--;
    memmove(item, item + 1, (secrets->count - index) * sizeof *item);
}

static void add_exactly(struct secrets *secrets, const char *text, size_t size)
{
    for (size_t i = 0; i < secrets->count; i++) {
        if (secrets->items[i].size == size && memcmp(secrets->items[i].text, text, size) == 0) {
            forget(secrets, i);
            break;
        }
    }
    if (secrets->count == SECRETS_MAX)
        forget(secrets, 0);
    secrets->items[secrets->count++] = (struct secret){xstrndup(text, size), size};

    if (!secrets->shortest || size < secrets->shortest)
        secrets->shortest = size;
    secrets->longest = MAX(secrets->longest, size);
    for (size_t i = 0; i < size; i++)
        if (!isalnum((unsigned char)text[i]) && !strchr("-._~+/=", text[i]))
            secrets->beyond_tokens = true;
}

/* Many servers read a header's bytes as Latin-1, and write what they read as UTF-8. */
static void add_as_latin1(struct secrets *secrets, const char *text, size_t size)
{
    CLEANUP(secret_wipe) char *converted = xcalloc(2 * size + 1, 1);
    size_t converted_size = 0;
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte >= 0x80) {
            converted[converted_size++] = (char)(0xc0 | byte >> 6);
            byte = 0x80 | (byte & 0x3f);
        }
        converted[converted_size++] = (char)byte;
    }

    if (converted_size > size)
        add_exactly(secrets, converted, converted_size);
}

void secrets_add(struct secrets *secrets, const char *text)
{
    /* A server drops the spaces around a header's value. */
    text += strspn(text, " ");
    size_t size = strlen(text);
    while (size && text[size - 1] == ' ')
        size--;
    if (!size)
        return;

    add_as_latin1(secrets, text, size);
    add_exactly(secrets, text, size);
}
