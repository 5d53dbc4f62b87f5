#include "image/build/sources.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"

const char *source_kind_name(enum source_kind kind)
{
    static const char *const names[] = {
        [SOURCE_APP] = "app",         [SOURCE_BASE] = "base",       [SOURCE_CA] = "ca",
        [SOURCE_FILE] = "file",       [SOURCE_FOLDER] = "folder",   [SOURCE_KERNEL] = "kernel",
        [SOURCE_LIBRARY] = "library", [SOURCE_PROGRAM] = "program", [SOURCE_USER] = "user",
    };
    return names[kind];
}

void source_add_member(struct pool *pool, struct source *source, struct source_member member)
{
    struct source_member *copy = pool_new(pool, sizeof *copy);
    *copy = member;

    if (source->last)
        source->last->next = copy;
    else
        source->first = copy;
    source->last = copy;
}

struct digest source_digest(const struct source *source)
{
    if (source->digest)
        return *source->digest;

    CLEANUP(buffer_free) struct buffer list = {0};
    for (const struct source_member *member = source->first; member; member = member->next) {
        buffer_printf(&list, "%o %s%c", member->mode, member->name, '\0');
        if (member->digest)
            buffer_append_text(&list, digest_format(member->digest).text);
        else if (member->target)
            buffer_append_text(&list, member->target);
        buffer_append(&list, "", 1);
    }
    return sha256_of(list.data, list.size);
}

static int compare_sources(const void *left, const void *right)
{
    const struct source *a = *(void *const *)left;
    const struct source *b = *(void *const *)right;
    if (a->kind != b->kind)
        return strcmp(source_kind_name(a->kind), source_kind_name(b->kind));
    return strcmp(a->path, b->path);
}

void sources_encode(const struct list *sources, struct buffer *out)
{
    qsort(sources->items, sources->count, sizeof(void *), compare_sources);

    json_t *list = json_array();
    for (size_t i = 0; i < sources->count; i++) {
        if (i > 0 && compare_sources(&sources->items[i - 1], &sources->items[i]) == 0)
            continue;

        const struct source *source = sources->items[i];
        struct digest digest = source_digest(source);
        json_t *entry = json_pack("{ss}", "kind", source_kind_name(source->kind));
        json_set_text(entry, "path", source->path);
        json_set_text(entry, "digest", digest_format(&digest).text);
        json_array_append_new(list, entry);
    }

    json_auto_t *section = json_pack("{si so}", "version", SOURCES_VERSION, "sources", list);
    json_append_line(out, section);
}
