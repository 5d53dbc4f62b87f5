#include "net/gateway/address_book.h"

#include <string.h>

#include "base/alloc.h"

static bool is_name(const char *line, size_t size)
{
    return size > 0 && strspn(line, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == size;
}

void address_book_open(struct address_book *book, char *text)
{
    book->text = text;

    /* Each line has room for the longest name, so neither this nor a later one passes the end. */
    while (book->line_count < NET_BOOK_LINES_MAX) {
        const char *line = text + book->text_size;
        const char *newline = memchr(line, '\n', HOST_MAX + 1);
        if (!newline)
            break;

        size_t size = (size_t)(newline - line);
        if (is_name(line, size)) {
            book->names[book->line_count] = xstrndup(line, size);
            book->name_count++;
        }
        book->line_count++;
        book->text_size += size + 1;
    }
}

/* The launcher may copy the text at any moment. The newline comes last, and makes the line count.
 */
static void write_line(struct address_book *book, const char *name)
{
    char *line = book->text + book->text_size;
    size_t size = strlen(name);

    memcpy(line, name, size + 1);
    __atomic_store_n(&line[size], '\n', __ATOMIC_RELEASE);
    book->text_size += size + 1;
}

uint32_t address_book_assign(struct address_book *book, const char *name)
{
    for (size_t i = 0; i < book->line_count; i++) {
        if (book->names[i] && strcmp(book->names[i], name) == 0)
            return NET_NAMES_BASE + (uint32_t)i;
    }

    if (book->name_count >= NET_NAMES_MAX || book->line_count == NET_BOOK_LINES_MAX)
        return 0;

    /* It is in the text before the guest hears of it, and so before any checkpoint can hold it. */
    if (book->text)
        write_line(book, name);

    size_t line = book->line_count++;
    book->names[line] = xstrdup(name);
    book->name_count++;
    return NET_NAMES_BASE + (uint32_t)line;
}

const char *address_book_name(const struct address_book *book, uint32_t address)
{
    /* An address below the base wraps round to a number that is too large. */
    uint32_t line = address - NET_NAMES_BASE;

    return line < book->line_count ? book->names[line] : NULL;
}
