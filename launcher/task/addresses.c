#include "launcher/task/addresses.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/json.h"
#include "net/launcher_protocol.h"

static bool was_revoked(const json_t *state, const struct grant *grant)
{
    const json_t *saved = json_object_get(json_object_get(state, "grants"), grant->name);

    return json_is_true(json_object_get(saved, "revoked"));
}

/*
 * A checkpoint of version 0.1.0 has no book. That gateway numbered the hosts of the grants that
 * were not left out, in order, and then the names under wildcards as they were asked for.
 *
 * A grant that was left out is saved as revoked, just like one that had an address and was then
 * revoked. So the numbers are certain only up to the first such grant. All that follow are retired:
 * a program that remembers one is refused, and must look the name up again.
 */
static void rebuild_book(struct buffer *text, const struct table *table, const json_t *state)
{
    json_auto_t *numbered = json_object();

    for (size_t i = 0; i < table->grant_count; i++) {
        const struct grant *grant = &table->grants[i];
        struct endpoint endpoint;
        struct error unused; /* the table's decoder has parsed it before */

        if (!grant->endpoint)
            continue;
        endpoint_parse(grant->endpoint, grant->kind == GRANT_TCP, &endpoint, &unused);
        if (endpoint.host[0] == '*' || json_object_get(numbered, endpoint.host))
            continue;
        if (was_revoked(state, grant))
            break;

        json_object_set_new(numbered, endpoint.host, json_null());
        buffer_printf(text, "%s\n", endpoint.host);
    }

    for (size_t line = json_object_size(numbered); line < NET_NAMES_MAX; line++)
        buffer_append_text(text, "\n");
}

/* The size is sealed, so that neither side can make the other's mapping fault. */
static bool fill_file(int file, const struct buffer *text)
{
    if (ftruncate(file, NET_BOOK_SIZE) != 0)
        return false;
    if (fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return false;
    return pwrite_all(file, text->data, text->size, 0);
}

int addresses_open(const struct table *table, const json_t *state)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (state && !json_get_bytes(state, ADDRESSES_MEMBER, &text))
        rebuild_book(&text, table, state);

    int file = memfd_create("addresses", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file >= 0 && !fill_file(file, &text))
        close_fd(&file);
    return file;
}

bool addresses_save(int book, json_t *state)
{
    char *text = mmap(NULL, NET_BOOK_SIZE, PROT_READ, MAP_SHARED, book, 0);
    if (text == MAP_FAILED)
        return false;

    /* The gateway may write meanwhile, so it is a copy that is encoded. */
    CLEANUP(buffer_free) struct buffer copy = {0};
    buffer_append(&copy, text, strnlen(text, NET_BOOK_SIZE));
    munmap(text, NET_BOOK_SIZE);

    json_set_bytes(state, ADDRESSES_MEMBER, copy.data, copy.size);
    return true;
}
