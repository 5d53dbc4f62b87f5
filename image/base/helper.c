#include "image/base/helper.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/io.h"
#include "base/jail.h"
#include "base/json.h"
#include "image/base/container.h"
#include "image/base/tar.h"

#define MEMORY_MAX (4 * GIB) /* an archive chooses its decompressor's window, and its names */

static const struct jail_rule rules[] = {
    JAIL_ALLOW_IF(pread64, 0, BASE_FD_ARCHIVE),  /* the input */
    JAIL_ALLOW_IF(pread64, 0, BASE_FD_SPOOL),    /* layers, which were members of the input */
    JAIL_ALLOW_IF(pwrite64, 0, BASE_FD_SPOOL),   /* the files' bytes */
    JAIL_ALLOW_IF(pwrite64, 0, BASE_FD_LISTING), /* the result */
    JAIL_REFUSE(openat, ENOENT),                 /* iconv and jansson look for files, and cope */
    JAIL_REFUSE(sysinfo, ENOSYS),                /* qsort asks how much memory there is */
    JAIL_ALLOW(futex),                           /* the end of a library's one-time set-up */
};

struct listing {
    struct buffer bytes;
    uint64_t count;
};

static void list_entry(struct listing *listing, const struct tree_entry *entry, uint64_t parent)
{
    const struct tree_node *node = entry->node;
    struct base_record record = {
        .parent = parent,
        .mode = node->mode,
        .owner = node->owner,
        .group = node->group,
        .mtime = node->mtime,
    };
    listing->count++;

    if (!S_ISDIR(node->mode)) {
        struct member *member = node->data;
        record.same_as = member->record;
        record.offset = member->offset;
        record.size = member->size;
        member->record = listing->count;
    }

    const char *target = node->target ? node->target : "";
    buffer_append(&listing->bytes, &record, sizeof record);
    buffer_append(&listing->bytes, entry->name, strlen(entry->name) + 1);
    buffer_append(&listing->bytes, target, strlen(target) + 1);
}

static void list_folder(struct listing *listing, const struct tree_node *folder, uint64_t number)
{
    size_t count;
    struct tree_entry *entries = tree_list(folder, &count);
    for (size_t i = 0; i < count; i++) {
        list_entry(listing, &entries[i], number);
        if (S_ISDIR(entries[i].node->mode))
            list_folder(listing, entries[i].node, listing->count);
    }
    free(entries);
}

/* Labels and the like are left behind, whatever they hold. */
static void list_settings(struct listing *listing, const json_t *settings)
{
    static const char *const names[] = {"Entrypoint", "Cmd",  "Env",
                                        "WorkingDir", "User", "Volumes"};
    json_auto_t *kept = json_object();
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        json_object_set(kept, names[i], json_object_get(settings, names[i]));
    json_append_line(&listing->bytes, kept);
}

static bool confine(struct error *error)
{
    struct rlimit memory;
    if (getrlimit(RLIMIT_AS, &memory) != 0)
        return fail_errno(error, "cannot start to unpack");
    memory.rlim_cur = MIN(memory.rlim_cur, MEMORY_MAX);
    memory.rlim_max = memory.rlim_cur;
    if (setrlimit(RLIMIT_AS, &memory) != 0)
        return fail_errno(error, "cannot limit the memory for unpacking");

    json_object_seed(0); /* it opens a file */
    return jail_enter(&(struct jail){.rules = rules, .count = ARRAY_COUNT(rules)}, error);
}

static bool unpack(struct unpacker *unpacker, const char *tag, struct listing *listing)
{
    struct extent archive = {BASE_FD_ARCHIVE, 0, (uint64_t)file_status(BASE_FD_ARCHIVE).st_size};

    /* No byte of the archive has been read yet. */
    if (!confine(unpacker->error))
        return false;

    struct tree_node *root = unpack_new_root(unpacker);
    if (!root)
        return false;
    if (!tar_unpack(unpacker, &archive, root))
        return false;

    json_auto_t *settings = NULL;
    if (container_is_image(root)) {
        struct tree_node *members = root;
        root = unpack_new_root(unpacker);
        if (!root)
            return false;
        settings = container_unpack(unpacker, members, tag, root);
        if (!settings)
            return false;
    } else if (*tag) {
        return fail(unpacker->error, "it is a root file system, which has no tags");
    }

    list_settings(listing, settings);
    list_folder(listing, root, 0);
    if (!pwrite_all(BASE_FD_LISTING, listing->bytes.data, listing->bytes.size, 0))
        return fail_errno(unpacker->error, "cannot write a temporary file");
    return true;
}

int base_helper_main(char **arguments)
{
    struct error error;
    struct listing listing = {0};
    struct unpacker unpacker = {.spool = BASE_FD_SPOOL, .error = &error};
    tree_init(&unpacker.tree);

    if (unpack(&unpacker, arguments[0] ? arguments[0] : "", &listing))
        return EXIT_SUCCESS;
    (void)pwrite_all(BASE_FD_LISTING, error.text, strlen(error.text) + 1, 0);
    return EXIT_FAILURE;
}
