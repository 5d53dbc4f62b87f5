#include "image/base/helper.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/io.h"
#include "base/jail.h"
#include "base/json.h"
#include "image/base/unpack.h"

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

static void list_folder(struct listing *listing, const struct tree_node *folder, uint64_t number)
{
    size_t count;
    struct tree_entry *entries = tree_list(folder, &count);
    for (size_t i = 0; i < count; i++) {
        const struct tree_node *node = entries[i].node;
        struct base_record record = {.parent = number, .mode = node->mode, .mtime = node->mtime};
        listing->count++;
        if (S_ISREG(node->mode)) {
            struct member *member = node->data;
            record.same_as = member->record;
            record.offset = member->offset;
            record.size = member->size;
            member->record = listing->count;
        }
        const char *target = node->target ? node->target : "";
        buffer_append(&listing->bytes, &record, sizeof record);
        buffer_append(&listing->bytes, entries[i].name, strlen(entries[i].name) + 1);
        buffer_append(&listing->bytes, target, strlen(target) + 1);
        if (S_ISDIR(node->mode))
            list_folder(listing, node, listing->count);
    }
    free(entries);
}

static bool confine(struct extent *archive, struct error *error)
{
    struct stat status;
    struct rlimit memory;
    if (fstat(BASE_FD_ARCHIVE, &status) != 0 || getrlimit(RLIMIT_AS, &memory) != 0)
        return fail_errno(error, "cannot start to unpack");
    memory.rlim_cur = memory.rlim_max = MIN(memory.rlim_cur, MEMORY_MAX);
    if (setrlimit(RLIMIT_AS, &memory) != 0)
        return fail_errno(error, "cannot limit the memory for unpacking");
    *archive = (struct extent){BASE_FD_ARCHIVE, 0, (uint64_t)status.st_size};
    json_object_seed(0);
    return jail_enter(&(struct jail){.rules = rules, .count = ARRAY_COUNT(rules)}, error);
}

static bool unpack(struct unpacker *unpacker, struct listing *listing)
{
    struct extent archive;
    struct tree_node *root = unpack_new_root(unpacker);
    if (!root || !confine(&archive, unpacker->error) ||
        !unpack_tar(unpacker, &archive, root, NULL, NULL))
        return false;
    json_t *settings;
    if (container_is_image(root)) {
        struct tree_node *outer = root;
        root = unpack_new_root(unpacker);
        if (!root || !(settings = container_unpack(unpacker, outer, root)))
            return false;
    } else {
        settings = json_object();
    }
    json_append_line(&listing->bytes, settings);
    json_decref(settings);
    list_folder(listing, root, 0);
    return pwrite_all(BASE_FD_LISTING, listing->bytes.data, listing->bytes.size, 0) ||
           fail_errno(unpacker->error, "cannot write a temporary file");
}

int base_helper_main(void)
{
    struct error error;
    struct listing listing = {0};
    struct unpacker unpacker = {.spool = BASE_FD_SPOOL, .error = &error};
    tree_init(&unpacker.tree);
    if (unpack(&unpacker, &listing))
        return EXIT_SUCCESS;
    (void)pwrite_all(BASE_FD_LISTING, error.text, strlen(error.text) + 1, 0);
    return EXIT_FAILURE;
}
