#include "image/build/lock.h"

#include <string.h>

#include "base/json.h"

/* Far above the size of any kernel that has come with cordon. */
#define BUILT_IN_KERNEL_MAX (4 * MIB)

json_t *lock_parse(const struct buffer *text)
{
    /* Some editors put one at the start of whatever they save. */
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t skipped = 0;
    if (strncmp(text->data, byte_order_mark, strlen(byte_order_mark)) == 0)
        skipped = strlen(byte_order_mark);

    struct error unused;
    return json_parse_object(text->data + skipped, text->size - skipped, &unused);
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

static bool entry_is(const json_t *entry, enum source_kind kind, const char *path)
{
    return json_text_is(entry, "kind", source_kind_name(kind)) &&
           (!path || json_text_is(entry, "path", path));
}

const json_t *lock_find(const json_t *lock, enum source_kind kind, const char *path)
{
    const json_t *entry;
    size_t i;
    json_array_foreach (json_object_get(lock, "sources"), i, entry)
        if (entry_is(entry, kind, path))
            return entry;
    return NULL;
}

static bool is_left_out(const json_t *entry, enum lock_leeway leeway)
{
    if (entry_is(entry, SOURCE_KERNEL, SOURCE_BUILT_IN))
        return leeway != LOCK_EXACT;
    if (entry_is(entry, SOURCE_APP, NULL) || entry_is(entry, SOURCE_USER, NULL))
        return leeway == LOCK_ANY_SUPPLIED;
    return false;
}

static const char *text_or_none(const json_t *object, const char *name)
{
    const char *text = json_get_text(object, name);
    return text ? text : "none";
}

/* An object from "KIND PATH" to digest. */
static json_t *index_sources(const json_t *lock, enum lock_leeway leeway)
{
    json_t *digests = json_object();
    const json_t *entry;
    size_t i;
    json_array_foreach (json_object_get(lock, "sources"), i, entry) {
        if (is_left_out(entry, leeway))
            continue;

        CLEANUP(buffer_free) struct buffer name = {0};
        buffer_printf(&name, "%s ", text_or_none(entry, "kind"));
        json_get_bytes(entry, "path", &name);
        json_object_set_new_nocheck(digests, name.data, json_string(text_or_none(entry, "digest")));
    }
    return digests;
}

size_t lock_compare_sources(const json_t *then, const json_t *now, enum lock_leeway leeway,
                            const char *name)
{
    json_auto_t *old_digests = index_sources(then, leeway);
    json_auto_t *new_digests = index_sources(now, leeway);
    size_t count = 0;

    const char *source;
    json_t *digest;
    json_object_foreach (new_digests, source, digest) {
        const char *old = json_get_text(old_digests, source);
        if (old && strcmp(old, json_string_value(digest)) == 0)
            continue;

        count++;
        if (old)
            say("%s differs: %s has %s, and here it is %s", source, name, old,
                json_string_value(digest));
        else
            say("%s is not in %s", source, name);
    }

    json_object_foreach (old_digests, source, digest) {
        if (!json_object_get(new_digests, source)) {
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

/* Says how the sources and the table differ. True if they do not. */
static bool compare_inputs(const json_t *then, const json_t *now, enum lock_leeway leeway,
                           const char *name)
{
    if (!same_field(then, now, "version")) {
        say("%s has a format that this cordon does not read", name);
        return false;
    }

    size_t count = lock_compare_sources(then, now, leeway, name);
    if (!same_field(then, now, "table")) {
        say("the spec's program, arguments, environment, limits or grants differ from %s", name);
        return false;
    }
    return count == 0;
}

static void say_root_differs(const char *name)
{
    say("the sources match %s, but a file's place, its owner, its executable bit, a link that "
        "leads to it, or the version of cordon differs",
        name);
}

void lock_explain(const json_t *then, const json_t *now, const char *name)
{
    if (compare_inputs(then, now, LOCK_EXACT, name))
        say_root_differs(name);
}

static bool get_digest(const json_t *object, const char *name, struct digest *digest)
{
    const char *text = json_get_text(object, name);
    return text && digest_parse(text, digest);
}

/*
 * Only the locked digest covers where each file lies. So this makes the manifest that the image
 * would have with the locked kernel, and looks for that digest. A lock file gives all that is
 * needed but the kernel's size, and there are few enough sizes to try each.
 */
static bool matches_with_locked_kernel(const json_t *locked, const struct image *image)
{
    struct image_manifest manifest = image->manifest;
    struct digest wanted;
    const json_t *kernel = lock_find(locked, SOURCE_KERNEL, SOURCE_BUILT_IN);
    if (!get_digest(locked, "image", &wanted) ||
        !get_digest(kernel, "digest", &manifest.sections[IMAGE_KERNEL].digest))
        return false;

    json_auto_t *section = json_pack("{si sO}", "version", SOURCES_VERSION, "sources",
                                     json_object_get(locked, "sources"));
    CLEANUP(buffer_free) struct buffer text = {0};
    json_append_line(&text, section);
    manifest.sections[IMAGE_SOURCES].size = text.size;
    manifest.sections[IMAGE_SOURCES].digest = sha256_of(text.data, text.size);

    for (uint64_t size = 1; size <= BUILT_IN_KERNEL_MAX; size++) {
        manifest.sections[IMAGE_KERNEL].size = size;
        struct digest found = sha256_of(&manifest, sizeof manifest);
        if (digest_equal(&found, &wanted))
            return true;
    }
    return false;
}

static bool is_pinned(const json_t *locked, const json_t *now, const struct image *image,
                      const char *path)
{
    if (!compare_inputs(locked, now, LOCK_ANY_KERNEL, path))
        return false;
    if (same_field(locked, now, "image"))
        return true;

    bool same_kernel =
        json_equal(lock_find(locked, SOURCE_KERNEL, NULL), lock_find(now, SOURCE_KERNEL, NULL));
    if (same_kernel || !matches_with_locked_kernel(locked, image)) {
        say_root_differs(path);
        return false;
    }

    say("every file matches %s, but this cordon has another guest kernel, and so the digest is new",
        path);
    return true;
}

bool lock_check(const json_t *locked, const struct image *image, const char *path,
                struct error *error)
{
    json_auto_t *now = lock_of_image(image, error);
    if (!now)
        return false;
    if (!is_pinned(locked, now, image, path))
        return fail(error, "nothing was built: to accept these changes, build without --locked");
    return true;
}
