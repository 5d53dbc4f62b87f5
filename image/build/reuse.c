#include "image/build/reuse.h"

#include <string.h>

#include "base/io.h"
#include "image/base/store.h"
#include "image/build/seal.h"

bool reuse_key(const struct build *build, const struct stamp *builder, struct digest *key)
{
    const struct stage *stage = &build->stage;
    if (!stage_has_base(stage))
        return false;

    const char *tag = build->base_request.reference.tag;
    struct sha256 hash = sha256_begin();
    sha256_add(&hash, builder, sizeof *builder);
    sha256_add(&hash, tag, strlen(tag) + 1);

    /* The workdir is made if the base lacks it, and is then the user's. */
    sha256_add(&hash, build->table.workdir, strlen(build->table.workdir) + 1);
    sha256_add(&hash, &build->user.id, sizeof build->user.id);
    sha256_add(&hash, &build->user.group, sizeof build->user.group);

    for (size_t i = 0; i < stage->sources.count; i++) {
        const struct source *source = stage->sources.items[i];
        if (source->kind == SOURCE_CA || source->kind == SOURCE_KERNEL ||
            source->kind == SOURCE_USER)
            continue;
        if (source->kind != SOURCE_BASE && source->kind != SOURCE_APP)
            return false;

        struct digest digest = source_digest(source);
        sha256_add(&hash, &digest, sizeof digest);
    }

    *key = sha256_end(&hash);
    return true;
}

bool reuse_find(const struct digest *key, struct image *donor)
{
    struct error unused;
    CLEANUP(close_fd) int store = store_open(&unused);
    int fd = cached_open(store, cached_name(key, STORE_ROOT_SUFFIX).text);
    if (fd >= 0 && image_open(donor, fd, NULL, &unused))
        return true;

    close_fd(&fd);
    return false;
}

void reuse_offer(const struct digest *key, int image)
{
    struct error unused;
    CLEANUP(close_fd) int store = store_open(&unused);
    if (store >= 0 && cached_link(image, store, cached_name(key, STORE_ROOT_SUFFIX).text))
        store_trim(store);
}

static bool write_bare_root(int fd, const struct image *image, struct error *error)
{
    /* A section cannot be empty. */
    char blank[] = " ";
    struct buffer sections[IMAGE_ROOT];
    for (size_t i = 0; i < IMAGE_ROOT; i++)
        sections[i] = (struct buffer){.data = blank, .size = strlen(blank)};

    struct image copy;
    if (!seal_begin(&copy, fd, sections, error))
        return false;
    if (!seal_copy_root(&copy, image, error))
        return false;
    return seal_finish(&copy, sections, error);
}

void reuse_offer_copy(const struct digest *key, const struct image *image)
{
    struct error unused;
    struct cached_name name = cached_name(key, STORE_ROOT_SUFFIX);
    CLEANUP(close_fd) int store = store_open(&unused);
    CLEANUP(close_fd) int existing = cached_open(store, name.text);
    if (store < 0 || existing >= 0)
        return;

    CLEANUP(draft_close) struct draft draft;
    if (!draft_open(&draft, store, 0600, &unused))
        return;
    if (!write_bare_root(draft.fd, image, &unused))
        return;
    if (cached_commit(&draft, name.text, &unused))
        store_trim(store);
}
