#include "image/build/reuse.h"

#include <string.h>

#include "base/io.h"
#include "image/base/store.h"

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
