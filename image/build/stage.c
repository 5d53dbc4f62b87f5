#include "image/build/stage.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"

/* One name in the image, which may not exist yet. */
struct place {
    struct tree_node *folder;
    const char *path; /* without links */
    struct tree_node *node;
};

struct walk {
    bool create; /* missing parents */
    unsigned links;
    struct error *error;
};

void stage_init(struct stage *stage, int spool)
{
    *stage = (struct stage){.host.pool = &stage->pool, .spool = spool, .base = -1};
    tree_init(&stage->tree);
    stage->tree.root->mtime.tv_sec = STAGE_MTIME;
    progress_start(&stage->progress);
}

void stage_free(struct stage *stage)
{
    progress_clear(&stage->progress);
    close_fd(&stage->spool);
    close_fd(&stage->base);
    host_free(&stage->host);
    tree_free(&stage->tree);
    list_free(&stage->sources);
    list_free(&stage->objects);
    pool_free(&stage->pool);
}

static bool create(struct stage *stage, struct place *place, mode_t mode, const char *target,
                   struct error *error)
{
    size_t depth = 0;
    for (const char *slash = place->path; (slash = strchr(slash, '/')); slash++)
        depth++;
    if (depth > STAGE_DEPTH_MAX || strlen(place->path) >= PATH_MAX)
        return fail(error, "a path is deeper than %d folders or longer than %d bytes: %.200s...",
                    STAGE_DEPTH_MAX, PATH_MAX - 1, place->path);
    if (S_ISDIR(mode) && strcmp(place->path, "/tmp") == 0)
        mode |= 01777;
    place->node =
        tree_add(&stage->tree, place->folder, path_name(place->path), mode, target, error);
    if (!place->node)
        return NULL;
    /* Guard: fixed-times */
    place->node->mtime.tv_sec = STAGE_MTIME;
    return place->node;
}

static struct place place_inside(struct stage *stage, const struct place *parent, const char *name)
{
    if (strcmp(name, ".") == 0)
        return *parent;
    if (strcmp(name, "..") == 0)
        return (struct place){parent->folder->parent, path_folder(&stage->pool, parent->path),
                              parent->folder};
    return (struct place){parent->node, path_join(&stage->pool, parent->path, name),
                          tree_find(parent->node, name)};
}

static bool walk_path(struct stage *stage, struct walk *walk, const char *path, struct place *at);

static bool follow_links(struct stage *stage, struct walk *walk, struct place *at)
{
    while (at->node && at->node->target) {
        if (++walk->links > LINKS_MAX)
            return fail(walk->error, "the links at %s in the image form a loop", at->path);
        const char *target = at->node->target;
        *at = place_inside(stage, at, "..");
        if (!walk_path(stage, walk, target, at))
            return false;
    }
    return true;
}

static bool enter_folder(struct stage *stage, struct walk *walk, struct place *at)
{
    if (!follow_links(stage, walk, at))
        return false;
    if (!at->node && walk->create)
        return create(stage, at, S_IFDIR | 0755, NULL, walk->error);
    if (!at->node || !S_ISDIR(at->node->mode))
        return fail(walk->error, "%s in the image is not a folder", at->path);
    return true;
}

/* Moves `at` along the path, without following a link in its last name. */
static bool walk_path(struct stage *stage, struct walk *walk, const char *path, struct place *at)
{
    if (path[0] == '/')
        *at = (struct place){stage->tree.root, "/", stage->tree.root};

    struct list names = pool_words(&stage->pool, path, "/");
    for (size_t i = 0; i < names.count; i++) {
        if (!enter_folder(stage, walk, at))
            return false;
        *at = place_inside(stage, at, names.items[i]);
    }
    return true;
}

static bool make_place(struct stage *stage, const char *path, struct place *place,
                       struct error *error)
{
    *place = (struct place){stage->tree.root, "/", stage->tree.root};
    return walk_path(stage, &(struct walk){.create = true, .error = error}, path, place);
}

static struct tree_node *find(struct stage *stage, const char *path, bool follow, const char **real)
{
    struct error unused;
    struct walk walk = {.error = &unused};
    struct place at = {stage->tree.root, "/", stage->tree.root};
    if (!walk_path(stage, &walk, path, &at))
        return NULL;
    if (follow && !follow_links(stage, &walk, &at))
        return NULL;

    if (real)
        *real = at.path;
    return at.node;
}

struct tree_node *stage_find(struct stage *stage, const char *path, const char **real)
{
    return find(stage, path, true, real);
}

static bool make_folder(struct stage *stage, struct place *place, struct error *error)
{
    return enter_folder(stage, &(struct walk){.create = true, .error = error}, place);
}

bool stage_add_folder(struct stage *stage, const char *path, struct error *error)
{
    struct place place;
    if (!make_place(stage, path, &place, error))
        return false;
    return make_folder(stage, &place, error);
}

/* Makes a file or a link. Only what a base put there gives way to it. */
static bool put(struct stage *stage, struct place *place, mode_t mode, const char *target,
                struct origin origin, struct error *error)
{
    const struct origin *old = place->node ? place->node->data : NULL;
    if (place->node && S_ISDIR(place->node->mode))
        return fail(error, "%s is a folder in the image: give the file's whole path in `to`",
                    place->path);
    if (old && old->file)
        return fail(error, "%s in the image would be both %s and %s", place->path, old->file->path,
                    origin.file ? origin.file->path : "a file that cordon makes");
    tree_remove(place->folder, path_name(place->path));
    if (!create(stage, place, mode, target, error))
        return false;
    origin.path = place->path;
    place->node->data = memcpy(pool_new(&stage->pool, sizeof origin), &origin, sizeof origin);
    return true;
}

static bool put_link(struct stage *stage, struct place *place, const char *target,
                     const struct host_file *file, struct error *error)
{
    if (place->node && place->node->target && strcmp(place->node->target, target) == 0)
        return true;
    return put(stage, place, S_IFLNK | 0777, target, (struct origin){.file = file}, error);
}

bool stage_add_link(struct stage *stage, const char *path, const char *target, struct error *error)
{
    struct place place;
    if (!make_place(stage, path, &place, error))
        return false;
    return put_link(stage, &place, target, NULL, error);
}

bool stage_add_bytes(struct stage *stage, const char *path, const struct buffer *bytes,
                     struct error *error)
{
    off_t end = lseek(stage->spool, 0, SEEK_END);
    if (end < 0 || !write_all(stage->spool, bytes->data, bytes->size))
        return fail_errno(error, "cannot write a temporary file");
    struct origin origin = {.offset = (uint64_t)end, .size = bytes->size};
    struct place place;
    if (!make_place(stage, path, &place, error))
        return false;
    return put(stage, &place, S_IFREG | 0644, NULL, origin, error);
}

bool stage_open(struct stage *stage, const struct origin *origin, struct extent *extent,
                struct error *error)
{
    int fd = origin->in_base ? stage->base : stage->spool;
    if (origin->file)
        fd = host_open(&stage->host, origin->file, error);

    *extent = (struct extent){fd, origin->offset, origin->size};
    return fd >= 0;
}

bool stage_close(const struct origin *origin, const struct extent *extent, struct error *error)
{
    if (!origin->file)
        return true;
    bool ok = host_check_unchanged(origin->file, extent->fd, error);
    close(extent->fd);
    return ok;
}

bool stage_parse(struct stage *stage, const struct origin *origin, struct elf *elf,
                 struct error *error)
{
    struct extent extent;
    if (origin->file) {
        *elf = origin->elf;
        return true;
    }
    if (!stage_open(stage, origin, &extent, error))
        return false;
    *elf = elf_parse(&stage->pool, &extent);
    return stage_close(origin, &extent, error);
}

/*
 * Of a file's permissions only the owner's executable bit is kept: the rest follow the umask. An
 * image in a listed folder is left out, or each build there would take in the one before.
 */
static bool put_file(struct stage *stage, struct place *place, const struct host_file *file,
                     bool named, struct error *error)
{
    struct origin *same = place->node ? place->node->data : NULL;
    if (same && same->file == file) {
        same->named |= named;
        return true;
    }
    struct origin origin = {.file = file, .size = file->stamp.size, .named = named};
    struct extent extent;
    if (!stage_open(stage, &origin, &extent, error))
        return false;
    origin.elf = elf_parse(&stage->pool, &extent);
    bool left_out = !named && image_has_magic(extent.fd);
    if (!stage_close(&origin, &extent, error))
        return false;
    if (left_out) {
        place->node = NULL;
        return true;
    }
    mode_t mode = S_IFREG | (file->stamp.mode & S_IXUSR ? 0755 : 0644);
    if (!put(stage, place, mode, NULL, origin, error))
        return false;
    if (origin.elf.kind == ELF_NATIVE)
        list_add(&stage->objects, place->node->data);
    return true;
}

/* Puts a folder without its entries, or a link as a link, or a file that no spec has named. */
static bool put_entry(struct stage *stage, struct place *place, const struct host_file *file,
                      struct error *error)
{
    if (S_ISDIR(file->stamp.mode))
        return make_folder(stage, place, error);
    if (S_ISLNK(file->stamp.mode))
        return put_link(stage, place, file->target, file, error);
    return put_file(stage, place, file, false, error);
}

/* `prefix` is how much of each host path to leave out of its name in the source. */
static bool copy_entries(struct stage *stage, const struct place *place, struct host_file *folder,
                         struct source *source, size_t prefix, struct error *error);

static bool copy_entry(struct stage *stage, struct place *place, struct host_file *file,
                       struct source *source, size_t prefix, struct error *error)
{
    mode_t mode = file->stamp.mode;
    errno = (int)file->stamp.error;
    if (errno)
        return fail_errno(error, "cannot read %s", file->path);
    if (!put_entry(stage, place, file, error))
        return false;
    if (!place->node)
        return true; /* it was left out */

    struct source_member member = {file->path + prefix, mode & S_IFMT, file->target, NULL, NULL};
    if (S_ISREG(mode)) {
        member.mode = place->node->mode;
        member.digest = &((struct origin *)place->node->data)->digest;
    }
    source_add_member(&stage->pool, source, member);
    progress_show(&stage->progress, "finding files", stage->tree.entry_count, "so far");

    if (S_ISDIR(mode))
        return copy_entries(stage, place, file, source, prefix, error);
    return true;
}

static bool copy_entries(struct stage *stage, const struct place *place, struct host_file *folder,
                         struct source *source, size_t prefix, struct error *error)
{
    struct list entries = {0};
    bool ok = host_list(&stage->host, folder, &entries, error);
    for (size_t i = 0; ok && i < entries.count; i++) {
        struct host_file *file = entries.items[i];
        if (stage->lock_path && strcmp(file->path, stage->lock_path) == 0)
            continue;
        struct place inside = place_inside(stage, place, path_name(file->path));
        ok = copy_entry(stage, &inside, file, source, prefix, error);
    }
    list_free(&entries);
    return ok;
}

static bool is_alike(const struct tree_node *node, const struct host_file *step)
{
    if (!step->target)
        return S_ISDIR(node->mode);
    return node->target && strcmp(node->target, step->target) == 0;
}

/* Whether the host's folders and links can stand in the image exactly as they are. */
static bool route_fits(struct stage *stage, const struct list *route)
{
    for (size_t i = 0; i < route->count; i++) {
        const struct host_file *step = route->items[i];
        const struct tree_node *node = find(stage, step->path, false, NULL);
        if (step->target && !host_allows(&stage->host, step->path))
            return false;
        if (node && !is_alike(node, step))
            return false;
    }
    return true;
}

static bool copy_route(struct stage *stage, const struct list *route, struct error *error)
{
    for (size_t i = 0; i < route->count; i++) {
        const struct host_file *step = route->items[i];
        struct place place;
        if (!make_place(stage, step->path, &place, error))
            return false;
        if (!put_entry(stage, &place, step, error))
            return false;
    }
    return true;
}

struct source *stage_add_source(struct stage *stage, enum source_kind kind, const char *path)
{
    struct source *source = pool_new(&stage->pool, sizeof *source);
    *source = (struct source){.kind = kind, .path = pool_printf(&stage->pool, "%s", path)};
    list_add(&stage->sources, source);
    return source;
}

void stage_add_read_source(struct stage *stage, enum source_kind kind, const char *path,
                           const void *bytes, size_t size)
{
    struct digest *digest = pool_new(&stage->pool, sizeof *digest);
    *digest = sha256_of(bytes, size);
    stage_add_source(stage, kind, path)->digest = digest;
}

bool stage_copy(struct stage *stage, const char *from, const char *to, enum source_kind kind,
                const char *name, struct error *error)
{
    struct list route = {0};
    struct host_file *file = host_resolve(&stage->host, from, &route);
    pool_keep(&stage->pool, route.items);
    if (!file)
        return fail_errno(error, "cannot read %s", from);

    if (!to && route_fits(stage, &route)) {
        if (!copy_route(stage, &route, error))
            return false;
        to = file->path;
    }

    struct place place;
    if (!make_place(stage, to ? to : from, &place, error))
        return false;

    /* A link that leads nowhere yet is completed, not replaced. */
    struct walk completion = {.create = true, .error = error};
    if (!stage_find(stage, place.path, NULL) && !follow_links(stage, &completion, &place))
        return false;

    if (S_ISDIR(file->stamp.mode)) {
        size_t prefix = strcmp(file->path, "/") == 0 ? 1 : strlen(file->path) + 1;
        if (!make_folder(stage, &place, error))
            return false;
        struct source *source = stage_add_source(stage, SOURCE_FOLDER, name);
        return copy_entries(stage, &place, file, source, prefix, error);
    }

    if (!put_file(stage, &place, file, true, error))
        return false;
    stage_add_source(stage, kind, name)->digest = &((struct origin *)place.node->data)->digest;
    return true;
}
