#include "launcher/files/digests.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"

struct folder_digests folder_digests_begin(void)
{
    return (struct folder_digests){.files = sha256_begin(), .links = sha256_begin()};
}

/* sha256sum escapes three characters in a path, and then starts the line with a backslash. */
static void add_line(struct sha256 *hash, const char *path, const struct digest *digest)
{
    char hex[2 * sizeof *digest + 1];
    text_hex(hex, digest, sizeof *digest);

    CLEANUP(buffer_free) struct buffer line = {0};
    if (strpbrk(path, "\\\n\r"))
        buffer_append_text(&line, "\\");
    buffer_printf(&line, "%s  ", hex);

    for (const char *character = path; *character; character++) {
        if (*character == '\\')
            buffer_append_text(&line, "\\\\");
        else if (*character == '\n')
            buffer_append_text(&line, "\\n");
        else if (*character == '\r')
            buffer_append_text(&line, "\\r");
        else
            buffer_append(&line, character, 1);
    }
    buffer_append_text(&line, "\n");
    sha256_add(hash, line.data, line.size);
}

void folder_digests_add_file(struct folder_digests *digests, const char *path,
                             const struct digest *content)
{
    add_line(&digests->files, path, content);
}

void folder_digests_add_link(struct folder_digests *digests, const char *path, const char *target)
{
    struct digest digest = sha256_of(target, strlen(target));
    add_line(&digests->links, path, &digest);
    digests->has_links = true;
}

static void set_digest(json_t *set, const char *algorithm, struct digest digest)
{
    char hex[2 * sizeof digest + 1];
    text_hex(hex, &digest, sizeof digest);
    json_set_text(set, algorithm, hex);
}

json_t *folder_digests_end(struct folder_digests *digests)
{
    json_t *set = json_object();
    set_digest(set, "dirHash1", sha256_end(&digests->files));
    if (digests->has_links)
        set_digest(set, "cordonLinkHash1", sha256_end(&digests->links));
    return set;
}

json_t *lone_file_digests(const struct digest *content)
{
    json_t *set = json_object();
    set_digest(set, "sha256", *content);
    return set;
}
