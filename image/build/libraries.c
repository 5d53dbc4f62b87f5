/*
 * For each ELF file this plays the dynamic loader's search (ld.so(8)), in two places at once: in
 * the image, where a library may be already, and on the host, from where it is then copied. The two
 * paths differ only after $ORIGIN, when the spec has moved a file.
 */
#include "image/build/libraries.h"

#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "image/build/loader.h"

#define OBJECTS_MAX 4096 /* loaded into one process */
#define NOTES_MAX   5

struct location {
    const char *guest;
    const char *host; /* or NULL */
};

struct object {
    struct location at;
    struct elf elf;
    const struct object *loader; /* the one that needed it */
};

struct linker {
    struct stage *stage;
    struct pool *pool;
    const char *library_path;
    struct list folders[2]; /* the system's, for glibc and for musl */
    bool makes_cache, uses_glibc;
    struct list notes;

    /* About the process in hand. */
    bool musl;
    struct list objects;
    struct list names; /* that the objects answer to */
    struct error *error;
};

enum search {
    SEARCH_ON,
    SEARCH_FOUND,
    SEARCH_FAILED,
};

static const struct list *system_folders(struct linker *linker, bool musl)
{
    if (linker->folders[musl].count == 0)
        loader_list_folders(linker->stage, musl, &linker->folders[musl]);
    return &linker->folders[musl];
}

static void add_object(struct linker *linker, struct object object)
{
    list_add(&linker->objects,
             memcpy(pool_new(linker->pool, sizeof object), &object, sizeof object));
    if (object.elf.soname && !list_has_text(&linker->names, object.elf.soname))
        list_add(&linker->names, object.elf.soname);
}

static enum search try_image(struct linker *linker, const struct object *loader, struct location at)
{
    const struct tree_node *node = stage_find(linker->stage, at.guest, NULL);
    if (!node || !S_ISREG(node->mode))
        return SEARCH_ON;
    const struct origin *origin = node->data;
    struct object object = {.at = at, .loader = loader};
    if (!stage_parse(linker->stage, origin, &object.elf, linker->error))
        return SEARCH_FAILED;
    if (object.elf.kind != ELF_NATIVE)
        return SEARCH_ON;
    if (!origin->file)
        object.elf.needed_count = 0; /* a base brings its own */
    else if (!at.host || host_resolve(&linker->stage->host, at.host, NULL) != origin->file)
        object.at.host = origin->file->path;
    add_object(linker, object);
    return SEARCH_FOUND;
}

static enum search try_host(struct linker *linker, const struct object *loader, struct location at)
{
    struct stage *stage = linker->stage;
    struct origin origin = {.file = at.host ? host_resolve(&stage->host, at.host, NULL) : NULL};
    if (!origin.file || !S_ISREG(origin.file->stamp.mode))
        return SEARCH_ON;
    origin.size = origin.file->stamp.size;
    struct extent extent;
    if (!stage_open(stage, &origin, &extent, linker->error))
        return SEARCH_FAILED;
    enum elf_kind kind = elf_parse(linker->pool, &extent).kind;
    if (!stage_close(&origin, &extent, linker->error))
        return SEARCH_FAILED;
    if (kind != ELF_NATIVE)
        return SEARCH_ON;
    if (!stage_copy(stage, at.host, strcmp(at.host, at.guest) == 0 ? NULL : at.guest,
                    SOURCE_LIBRARY, path_normal(linker->pool, at.guest), linker->error))
        return SEARCH_FAILED;
    return try_image(linker, loader, at);
}

static enum search try_both(struct linker *linker, const struct object *loader, struct location at)
{
    enum search result = try_image(linker, loader, at);
    return result == SEARCH_ON ? try_host(linker, loader, at) : result;
}

/* Expands a leading $ORIGIN. NULL for a path that depends on the current folder or another $. */
static const char *expand(struct pool *pool, const char *path, const char *owner)
{
    static const char *const forms[] = {"$ORIGIN", "${ORIGIN}"};
    for (size_t i = 0; i < ARRAY_COUNT(forms); i++)
        if (owner && path_is_within(path, forms[i]))
            return pool_printf(pool, "%s%s", path_folder(pool, owner), path + strlen(forms[i]));
    return path[0] == '/' && !strchr(path, '$') ? path : NULL;
}

static enum search try_path(struct linker *linker, const struct object *loader,
                            const struct object *owner, const char *path)
{
    struct location at = {expand(linker->pool, path, owner->at.guest),
                          expand(linker->pool, path, owner->at.host)};
    return at.guest ? try_both(linker, loader, at) : SEARCH_ON;
}

static enum search try_folders(struct linker *linker, const struct object *loader,
                               const struct object *owner, const char *text, const char *name)
{
    struct list folders = {0};
    pool_split(linker->pool, text ? text : "", ":", &folders);
    enum search result = SEARCH_ON;
    for (size_t i = 0; result == SEARCH_ON && i < folders.count; i++)
        result = try_path(linker, loader, owner, path_join(linker->pool, folders.items[i], name));
    list_free(&folders);
    return result;
}

/* Without a cache of ours the loader may not know the folder, but every loader knows /usr/lib. */
static bool make_findable(struct linker *linker, const char *path)
{
    const char *link = path_join(linker->pool, "/usr/lib", path_name(path));
    return (linker->makes_cache && !linker->musl) || stage_find(linker->stage, link, NULL) ||
           stage_add_link(linker->stage, link, path, linker->error);
}

static enum search try_system(struct linker *linker, const struct object *loader, const char *name,
                              bool on_host)
{
    const struct list *folders = system_folders(linker, linker->musl);
    for (size_t i = 0; i < folders->count; i++) {
        const char *path = path_join(linker->pool, folders->items[i], name);
        enum search result =
            (on_host ? try_host : try_image)(linker, loader, (struct location){path, path});
        if (result == SEARCH_FOUND && !make_findable(linker, path))
            return SEARCH_FAILED;
        if (result != SEARCH_ON)
            return result;
    }
    return SEARCH_ON;
}

static enum search search_glibc(struct linker *linker, const struct object *loader,
                                const char *name)
{
    enum search result = SEARCH_ON;
    const char *runpath = loader->elf.runpath; /* it turns off every RPATH */
    for (const struct object *owner = loader; owner && !runpath; owner = owner->loader)
        if (result == SEARCH_ON && !owner->elf.runpath)
            result = try_folders(linker, loader, owner, owner->elf.rpath, name);
    if (result == SEARCH_ON)
        result = try_folders(linker, loader, linker->objects.items[0], linker->library_path, name);
    if (result == SEARCH_ON)
        result = try_folders(linker, loader, loader, runpath, name);
    return result;
}

static enum search search_musl(struct linker *linker, const struct object *loader, const char *name)
{
    enum search result = try_folders(linker, loader, loader, linker->library_path, name);
    for (const struct object *owner = loader; owner && result == SEARCH_ON; owner = owner->loader)
        result = try_folders(linker, loader, owner,
                             owner->elf.runpath ? owner->elf.runpath : owner->elf.rpath, name);
    return result;
}

/* musl's loader is its C library too. */
static bool is_musl_libc(const char *name)
{
    return strcmp(name, "libc.so") == 0 || strcmp(name, "libc.musl-x86_64.so.1") == 0;
}

static enum search load(struct linker *linker, const struct object *loader, const char *name)
{
    if (list_has_text(&linker->names, name) || is_musl_libc(name))
        return SEARCH_FOUND;
    list_add(&linker->names, name);
    if (strchr(name, '/'))
        return try_path(linker, loader, loader, name);
    enum search result = (linker->musl ? search_musl : search_glibc)(linker, loader, name);
    /* Whatever the image has comes before the host's, so a base keeps its own libraries. */
    if (result == SEARCH_ON)
        result = try_system(linker, loader, name, false);
    return result == SEARCH_ON ? try_system(linker, loader, name, true) : result;
}

static bool image_has_library(const struct stage *stage, const char *name)
{
    for (size_t i = 0; i < stage->objects.count; i++) {
        const struct origin *origin = stage->objects.items[i];
        if (strcmp(origin->elf.soname ? origin->elf.soname : path_name(origin->path), name) == 0)
            return true;
    }
    return false;
}

/* Decides whether a build can go on after one search. */
static bool judge(struct linker *linker, const struct origin *root, const struct object *loader,
                  const char *name, enum search result)
{
    /* A plug-in may count on a library that the program has loaded before it. */
    if (result == SEARCH_FOUND ||
        (result == SEARCH_ON && !root->elf.interpreter && image_has_library(linker->stage, name)))
        return true;
    if (result == SEARCH_FAILED)
        error_set(linker->error, false, "%s needs %s: %s", loader->at.guest, name,
                  linker->error->text);
    else
        error_set(linker->error, false,
                  "%s needs the library %s, which is not on this host. Install it, or add it to "
                  "`files` with `to: %s`",
                  loader->at.guest, name, path_join(linker->pool, "/usr/lib", name));
    if (root->named)
        return false;
    if (!list_has_text(&linker->notes, name)) {
        list_add(&linker->notes, name);
        progress_clear(&linker->stage->progress);
        if (linker->notes.count <= NOTES_MAX)
            say("warning: %s", linker->error->text);
    }
    return true;
}

static bool is_musl(const struct elf *elf)
{
    for (size_t i = 0; i < elf->needed_count; i++)
        if (is_musl_libc(elf->needed[i]))
            return true;
    return elf->interpreter && strstr(elf->interpreter, "ld-musl");
}

static bool link_process(struct linker *linker, const struct origin *root)
{
    list_free(&linker->objects);
    list_free(&linker->names);
    linker->musl = is_musl(&root->elf);
    add_object(linker, (struct object){{root->path, root->file->path}, root->elf, NULL});
    const struct object *first = linker->objects.items[0];
    const char *interpreter = root->elf.interpreter;
    if (interpreter &&
        !judge(linker, root, first, interpreter, try_path(linker, first, first, interpreter)))
        return false;

    for (size_t i = 0; i < linker->objects.count; i++) {
        const struct object *object = linker->objects.items[i];
        for (size_t j = 0; j < object->elf.needed_count; j++) {
            const char *name = object->elf.needed[j];
            if (linker->names.count > OBJECTS_MAX)
                return fail(linker->error, "%s needs more than %d libraries", root->path,
                            OBJECTS_MAX);
            if (!judge(linker, root, object, name, load(linker, object, name)))
                return false;
        }
    }
    if (!list_has_text(&linker->names, "libc.so.6"))
        return true;
    /* glibc opens this by itself, when a thread exits or is cancelled. */
    linker->uses_glibc = true;
    return load(linker, first, "libgcc_s.so.1") != SEARCH_FAILED || !root->named;
}

bool libraries_add(struct stage *stage, const char *library_path, struct error *error)
{
    struct linker linker = {
        .stage = stage,
        .pool = &stage->pool,
        .library_path = library_path,
        .makes_cache = !stage_has_base(stage) && !stage_find(stage, LOADER_CACHE_PATH, NULL),
        .error = error,
    };
    /* Libraries that are brought on the way are linked as part of what needed them. */
    size_t count = stage->objects.count;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = link_process(&linker, stage->objects.items[i]);
        progress_show(&stage->progress, "finding libraries", i, "files linked");
    }
    if (linker.notes.count > NOTES_MAX)
        say("warning: %zu more libraries are missing", linker.notes.count - NOTES_MAX);
    if (ok && linker.uses_glibc && linker.makes_cache)
        ok = loader_add_cache(stage, system_folders(&linker, false), error);

    list_free(&linker.folders[false]);
    list_free(&linker.folders[true]);
    list_free(&linker.notes);
    list_free(&linker.objects);
    list_free(&linker.names);
    return ok;
}
