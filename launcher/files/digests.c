#include "launcher/files/digests.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"

/* sha256sum escapes three characters in a path, and then starts the line with a backslash. */
void digests_add_line(struct sha256 *hash, const char *path, struct digest content)
{
    static const char special[] = "\\\n\r", escaped[] = "\\nr";
    char hex[2 * sizeof content + 1];
    text_hex(hex, &content, sizeof content);

    CLEANUP(buffer_free) struct buffer line = {0};
    buffer_printf(&line, "%s%s  ", strpbrk(path, special) ? "\\" : "", hex);
    for (const char *character = path; *character; character++) {
        const char *found = strchr(special, *character);
        if (found)
            buffer_printf(&line, "\\%c", escaped[found - special]);
        else
            buffer_append(&line, character, 1);
    }
    buffer_append_text(&line, "\n");
    sha256_add(hash, line.data, line.size);
}

void digests_set(json_t *set, const char *algorithm, struct digest digest)
{
    char hex[2 * sizeof digest + 1];
    text_hex(hex, &digest, sizeof digest);
    json_set_text(set, algorithm, hex);
}
