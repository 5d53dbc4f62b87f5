#include "image/build/sources.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"

#define SOURCES_VERSION 1

void source_add_member(struct pool *pool, struct source *source, struct source_member member)
{
    struct source_member *copy = pool_new(pool, sizeof *copy);
    *copy = member;
    *(source->last ? &source->last->next : &source->first) = copy;
    source->last = copy;
}

static struct digest source_digest(const struct source *source)
{
    if (source->digest)
        return *source->digest;
    struct buffer list = {0};
    for (const struct source_member *member = source->first; member; member = member->next)
        buffer_printf(&list, "%o %s%c%s%c", member->mode, member->name, '\0',
                      member->digest   ? digest_format(member->digest).text
                      : member->target ? member->target
                                       : "",
                      '\0');
    struct digest digest = sha256_of(list.data, list.size);
    buffer_free(&list);
    return digest;
}

static int compare_sources(const void *left, const void *right)
{
    const struct source *a = *(void *const *)left, *b = *(void *const *)right;
    int order = strcmp(a->kind, b->kind);
    return order ? order : strcmp(a->path, b->path);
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
        json_t *entry = json_pack("{ss}", "kind", source->kind);
        json_set_text(entry, "path", source->path);
        json_set_text(entry, "digest", digest_format(&digest).text);
        json_array_append_new(list, entry);
    }
    json_t *all = json_pack("{si so}", "version", SOURCES_VERSION, "sources", list);
    json_append_line(out, all);
    json_decref(all);
}

json_t *lock_of_image(const struct image *image, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!image_read_section(image, IMAGE_SOURCES, &text, error))
        return NULL;
    json_t *lock = json_parse_object(text.data, text.size, error);
    if (!lock) {
        error_set(error, false, "the image's source list is not valid: %s", error->text);
        return NULL;
    }
    json_set_text(lock, "table", digest_format(&image->manifest.sections[IMAGE_TABLE].digest).text);
    json_set_text(lock, "image", digest_format(&image->digest).text);
    return lock;
}

static const char *text_or_none(const json_t *object, const char *name)
{
    const char *text = json_get_text(object, name);
    return text ? text : "none";
}

/* An object from "KIND PATH" to digest. */
static json_t *index_sources(const json_t *lock)
{
    json_t *digests = json_object();
    const json_t *entry;
    size_t i;
    json_array_foreach (json_object_get(lock, "sources"), i, entry) {
        struct buffer name = {0};
        buffer_printf(&name, "%s ", text_or_none(entry, "kind"));
        json_get_bytes(entry, "path", &name);
        json_object_set_new_nocheck(digests, name.data, json_string(text_or_none(entry, "digest")));
        buffer_free(&name);
    }
    return digests;
}

static size_t compare_sources_by_name(json_t *then, json_t *now, const char *name)
{
    size_t count = 0;
    const char *source;
    json_t *digest;
    json_object_foreach (now, source, digest) {
        const char *old = json_get_text(then, source);
        if (old && strcmp(old, json_string_value(digest)) == 0)
            continue;
        count++;
        if (old)
            say("%s differs: %s has %s, and here it is %s", source, name, old,
                json_string_value(digest));
        else
            say("%s is not in %s", source, name);
    }
    json_object_foreach (then, source, digest) {
        if (!json_object_get(now, source)) {
            count++;
            say("%s is in %s, but is no longer used", source, name);
        }
    }
    return count;
}

static bool same_field(const json_t *then, const json_t *now, const char *name)
{
    return json_equal(json_object_get(then, name), json_object_get(now, name));
}

bool lock_compare(const json_t *then, const json_t *now, const char *name)
{
    if (!same_field(then, now, "version")) {
        say("%s has a format that this cordon does not read", name);
        return false;
    }
    json_t *old = index_sources(then), *new = index_sources(now);
    size_t count = compare_sources_by_name(old, new, name);
    json_decref(old);
    json_decref(new);
    if (!same_field(then, now, "table")) {
        count++;
        say("the spec's program, arguments, environment, limits or grants differ from %s", name);
    }
    if (count == 0 && !same_field(then, now, "image")) {
        count++;
        say("the sources match %s, but a file's place, its executable bit, a link that leads to "
            "it, or the version of cordon differs",
            name);
    }
    return count == 0;
}
