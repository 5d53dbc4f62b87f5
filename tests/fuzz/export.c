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
#include "guest/abi/erofs.h"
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

void fuzz_export(struct input input)
{
    struct unpack_report output = {0}, volume = {0};
    int stream = file_of(input), file = file_of((struct input){0});
    unpack_volume(&(struct export_source){stream, QUOTA, NULL}, file, &volume);
    REQUIRE(volume.bytes <= QUOTA);
    REQUIRE(volume.result != EXPORT_WHOLE || lseek(file, 0, SEEK_END) % EROFS_BLOCK_SIZE == 0);

    REQUIRE(lseek(stream, 0, SEEK_SET) == 0);
    unpack_to_folder(stream, &output);
    /* An output has a few more rules than a volume, and no fewer for the entries it keeps. */
    REQUIRE(output.result == volume.result || output.result == EXPORT_FAILED || output.lost > 0);
    close(stream);
    close(file);
}
