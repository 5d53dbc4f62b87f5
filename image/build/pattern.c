#include "image/build/pattern.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

/* Links can lead round in a circle, and each "*" multiplies what is searched. */
#define SEARCHES_MAX 10000

struct search {
    struct host *host;
    struct list names; /* the pattern's */
    struct list *paths;
    size_t count;
    struct error *error;
};

static bool search_from(struct search *search, const char *path, size_t index);

/* Only "*" is special, so the characters that fnmatch would heed besides are escaped. */
static const char *for_fnmatch(struct pool *pool, const char *name)
{
    char *escaped = pool_new(pool, 2 * strlen(name) + 1);
    for (char *out = escaped; *name; name++) {
        if (strchr("?[\\", *name))
            *out++ = '\\';
        *out++ = *name;
    }
    return escaped;
}

static bool search_folder(struct search *search, const char *path, struct host_file *folder,
                          size_t index)
{
    struct pool *pool = search->host->pool;
    CLEANUP(list_free) struct list entries = {0};
    if (!host_list(search->host, folder, &entries, search->error))
        return false;

    const char *wanted = for_fnmatch(pool, search->names.items[index]);
    for (size_t i = 0; i < entries.count; i++) {
        const struct host_file *entry = entries.items[i];
        const char *name = path_name(entry->path);
        if (fnmatch(wanted, name, FNM_PERIOD) != 0)
            continue;
        if (!search_from(search, path_join(pool, path, name), index + 1))
            return false;
    }
    return true;
}

/* `path` has matched the pattern's names before `index`. */
static bool search_from(struct search *search, const char *path, size_t index)
{
    search->count++;
    if (search->count > SEARCHES_MAX)
        return fail(search->error, "it stands for more than %d paths: name their folder instead",
                    SEARCHES_MAX);

    struct host_file *found = host_resolve(search->host, path, NULL);
    if (!found)
        return true;
    if (index == search->names.count) {
        list_add(search->paths, path);
        return true;
    }
    if (!S_ISDIR(found->stamp.mode))
        return true;

    const char *name = search->names.items[index];
    if (strchr(name, '*'))
        return search_folder(search, path, found, index);
    return search_from(search, path_join(search->host->pool, path, name), index + 1);
}

bool pattern_expand(struct host *host, const char *pattern, struct list *paths, struct error *error)
{
    struct search search = {host, pool_words(host->pool, pattern, "/"), paths, .error = error};
    if (!search_from(&search, "/", 0))
        return false;

    if (paths->count == 0)
        return fail(error, "nothing on this host matches %s", pattern);
    return true;
}
