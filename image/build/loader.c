#include "image/build/loader.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define CONFIG_SIZE_MAX  (64 * KIB)
#define CONFIG_DEPTH_MAX 4

#define GLIBC_FOLDERS                                                                              \
    "/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib"
#define MUSL_FOLDERS "/lib:/usr/local/lib:/usr/lib"

/* The file that ldconfig writes: this header, the entries, and their strings. */
struct cache_header {
    char magic[20];
    uint32_t entry_count;
    uint32_t strings_size;
    uint32_t byte_order;
    uint32_t unused[4];
};

struct cache_entry {
    uint32_t flags;
    uint32_t name, path; /* offsets in the file */
    uint32_t unused[3];
};

#define CACHE_MAGIC         "glibc-ld.so.cache1.1"
#define CACHE_LITTLE_ENDIAN 2
#define CACHE_X86_64_LIBC6  0x303

static void add_folders(struct stage *stage, const char *text, struct list *folders)
{
    struct list words = {0};
    pool_split(&stage->pool, text, ":, \t\r", &words);
    for (size_t i = 0; i < words.count; i++) {
        const char *folder = path_normal(&stage->pool, words.items[i]);
        if (*(char *)words.items[i] == '/' && !list_has_text(folders, folder))
            list_add(folders, folder);
    }
    list_free(&words);
}

static void read_config(struct stage *stage, const char *path, unsigned depth,
                        struct list *folders);

static void include_configs(struct stage *stage, const char *pattern, unsigned depth,
                            struct list *folders)
{
    struct host_file *folder = host_resolve(&stage->host, path_folder(&stage->pool, pattern), NULL);
    struct list files = {0};
    struct error unused;
    if (folder && depth < CONFIG_DEPTH_MAX && host_list_own(&stage->host, folder, &files, &unused))
        for (size_t i = 0; i < files.count; i++) {
            const struct host_file *file = files.items[i];
            if (fnmatch(path_name(pattern), path_name(file->path), FNM_PERIOD) == 0)
                read_config(stage, file->path, depth + 1, folders);
        }
    list_free(&files);
}

/* A file that cannot be read names no folder, as for ldconfig. */
static void read_config(struct stage *stage, const char *path, unsigned depth, struct list *folders)
{
    struct buffer text = {0};
    struct list lines = {0};
    struct error unused;
    if (host_read_own(&stage->host, path, CONFIG_SIZE_MAX, &text, &unused))
        pool_split(&stage->pool, text.data, "\n", &lines);
    for (size_t i = 0; i < lines.count; i++) {
        char *line = lines.items[i];
        line[strcspn(line, "#")] = '\0';
        struct list words = {0};
        pool_split(&stage->pool, line, " \t\r", &words);
        if (words.count == 0 || strcmp(words.items[0], "include") != 0)
            add_folders(stage, line, folders);
        else
            for (size_t word = 1; word < words.count; word++)
                include_configs(stage, path_join(&stage->pool, "/etc", words.items[word]), depth,
                                folders);
        list_free(&words);
    }
    list_free(&lines);
    buffer_free(&text);
}

void loader_list_folders(struct stage *stage, bool musl, struct list *folders)
{
    read_config(stage, musl ? "/etc/ld-musl-x86_64.path" : "/etc/ld.so.conf", 0, folders);
    add_folders(stage, musl ? MUSL_FOLDERS : GLIBC_FOLDERS, folders);
}

/* The loader bisects the cache, in which names descend and a run of digits is one number. */
static int compare_libraries(const void *left, const void *right)
{
    const char *a = path_name(*(char *const *)right), *b = path_name(*(char *const *)left);
    while (*a || *b) {
        bool a_digit = isdigit((unsigned char)*a), b_digit = isdigit((unsigned char)*b);
        if (a_digit != b_digit && *a)
            return a_digit ? 1 : -1;
        if (!a_digit && *a != *b)
            return *a - *b;
        if (!a_digit) {
            a++, b++;
            continue;
        }
        unsigned long a_number = strtoul(a, (char **)&a, 10),
                      b_number = strtoul(b, (char **)&b, 10);
        if (a_number != b_number)
            return a_number < b_number ? -1 : 1;
    }
    return 0;
}

static void list_libraries(struct stage *stage, const char *folder, struct list *names,
                           struct list *paths)
{
    const struct tree_node *directory = stage_find(stage, folder, NULL);
    size_t count = 0;
    struct tree_entry *entries = directory ? tree_list(directory, &count) : NULL;
    for (size_t i = 0; i < count; i++) {
        const char *path = path_join(&stage->pool, folder, entries[i].name);
        const struct tree_node *node = stage_find(stage, path, NULL);
        const struct origin *origin = node ? node->data : NULL;
        if (origin && origin->elf.kind == ELF_NATIVE && strstr(entries[i].name, ".so") &&
            !list_has_text(names, entries[i].name)) {
            list_add(names, entries[i].name);
            list_add(paths, path);
        }
    }
    free(entries);
}

bool loader_add_cache(struct stage *stage, const struct list *folders, struct error *error)
{
    struct list names = {0}, paths = {0};
    for (size_t i = 0; i < folders->count; i++)
        list_libraries(stage, folders->items[i], &names, &paths);
    if (paths.count > 1)
        qsort(paths.items, paths.count, sizeof(void *), compare_libraries);

    struct buffer entries = {0}, strings = {0}, file = {0};
    size_t start = sizeof(struct cache_header) + paths.count * sizeof(struct cache_entry);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        struct cache_entry entry = {.flags = CACHE_X86_64_LIBC6};
        entry.path = (uint32_t)(start + strings.size);
        entry.name = entry.path + (uint32_t)(path_name(path) - path);
        buffer_append(&entries, &entry, sizeof entry);
        buffer_append(&strings, path, strlen(path) + 1);
    }
    struct cache_header header = {
        CACHE_MAGIC, (uint32_t)paths.count, (uint32_t)strings.size, CACHE_LITTLE_ENDIAN, {0}};
    buffer_append(&file, &header, sizeof header);
    buffer_append(&file, entries.data, entries.size);
    buffer_append(&file, strings.data, strings.size);
    bool ok = stage_add_bytes(stage, LOADER_CACHE_PATH, &file, error);
    buffer_free(&entries);
    buffer_free(&strings);
    buffer_free(&file);
    list_free(&names);
    list_free(&paths);
    return ok;
}
