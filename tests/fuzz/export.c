/* The export stream, unpacked as an output into a temporary folder, and as a volume. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "image/erofs_writer.h"
#include "launcher/files/unpack.h"
#include "tests/fuzz/fuzz.h"

#define QUOTA (64 * KIB)

/* The kernel is the judge of where a link leads. */
static bool leads_outside(int root, const char *path)
{
    struct open_how how = {.flags = O_PATH, .resolve = RESOLVE_BENEATH};
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    if (fd < 0)
        return errno == EXDEV;
    close(fd);
    return false;
}

/* Checks all that is under a folder, or else removes it. */
static void walk(int root, const char *folder, bool removing)
{
    DIR *entries = fdopendir(openat(root, *folder ? folder : ".", O_RDONLY | O_NOFOLLOW));
    REQUIRE(entries);
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        char *path = xasprintf("%s%s%s", folder, *folder ? "/" : "", entry->d_name);
        struct stat status;
        REQUIRE(fstatat(root, path, &status, AT_SYMLINK_NOFOLLOW) == 0);
        mode_t mode = status.st_mode;
        if (S_ISDIR(mode))
            walk(root, path, removing);
        else if (S_ISLNK(mode))
            REQUIRE(removing || !leads_outside(root, path));
        else
            REQUIRE(S_ISREG(mode) && !(mode & 07000) && (uint64_t)status.st_size <= QUOTA);
        REQUIRE(!removing || unlinkat(root, path, S_ISDIR(mode) ? AT_REMOVEDIR : 0) == 0);
        free(path);
    }
    closedir(entries);
}

static void unpack_to_folder(int stream, struct unpack_report *report)
{
    char *path = xasprintf("%s/cordon-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    REQUIRE(mkdtemp(path));
    int root = open(path, O_RDONLY | O_DIRECTORY);
    unpack_output(&(struct export_source){stream, QUOTA, NULL}, root, report);
    walk(root, "", false);
    walk(root, "", true);
    REQUIRE(rmdir(path) == 0);
    closefrom(root); /* after a failure the helper leaves its folders open, and exits */
    free(path);
}

/* For changes to apply to: three blocks, with the folder d at nid 6, and its file f at nid 10. */
static int make_volume(void)
{
    struct error error;
    struct erofs_writer writer = {.fd = file_of((struct input){0})};
    CLEANUP(tree_free) struct tree tree;
    tree_init(&tree);

    struct tree_node *folder = tree_add(&tree, tree.root, "d", S_IFDIR | 0755, NULL, &error);
    struct tree_node *file = tree_add(&tree, folder, "f", S_IFREG | 0644, NULL, &error);
    REQUIRE(erofs_append(&writer, file, "x", 1, &error));
    REQUIRE(erofs_finish(&writer, &tree, &error));
    REQUIRE(folder->nid == 6 && file->nid == 10);
    return writer.fd;
}

void fuzz_export(struct input input)
{
    struct unpack_report output = {0}, volume = {0};
    int stream = file_of(input), file = file_of((struct input){0}), old = make_volume();
    unpack_volume(&(struct export_source){stream, QUOTA, NULL}, old, file, &volume);
    close(old);
    if (volume.result == EXPORT_WHOLE) {
        uint64_t size = (uint64_t)lseek(file, 0, SEEK_END) - volume.base_size / EROFS_BLOCK_SIZE;
        REQUIRE(volume.bytes <= QUOTA && size % EROFS_BLOCK_SIZE == 0 && size > volume.base_size);
    }

    REQUIRE(lseek(stream, 0, SEEK_SET) == 0);
    unpack_to_folder(stream, &output);
    /* An output has a few more rules than a volume, and no fewer for the entries it keeps. */
    REQUIRE(output.result == volume.result || output.result == EXPORT_FAILED || output.lost > 0);
    close(stream);
    close(file);
}
