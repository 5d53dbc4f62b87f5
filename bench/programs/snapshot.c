/*
 * The least that a copy of a tree asks of the host's kernel, with nothing of cordon's.
 *
 *   snapshot read FOLDER PROCESSES    opens, reads and closes each file, and keeps nothing
 *   snapshot copy FOLDER PROCESSES    also looks at each file before and after, so that a change
 *                                     would show, and stores it in whole blocks in TMPDIR
 *
 * The processes take the folders in turns. Each prints nothing unless it fails.
 */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define BLOCK_SIZE 4096
#define PIECE_SIZE (64 * 1024)

struct worker {
    long number, count, turn;
    int copy; /* or -1 */
    size_t used;
    char bytes[2 * PIECE_SIZE];
};

static void store(struct worker *worker)
{
    if (worker->copy >= 0 && write(worker->copy, worker->bytes, worker->used) < 0)
        err(1, "write");
    worker->used = 0;
}

static void take_file(struct worker *worker, int folder, const char *name)
{
    struct stat status;
    if (worker->copy >= 0 && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        err(1, "%s", name);
    int fd = openat(folder, name, O_RDONLY);

    ssize_t size;
    do {
        size = read(fd, worker->bytes + worker->used, PIECE_SIZE);
        if (size < 0)
            err(1, "%s", name);
        worker->used += ((size_t)size + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE;
        if (worker->used >= PIECE_SIZE)
            store(worker);
    } while (size == PIECE_SIZE);

    if (worker->copy >= 0 && fstat(fd, &status) != 0)
        err(1, "%s", name);
    close(fd);
}

static void walk(struct worker *worker, int parent, const char *name)
{
    DIR *folder = fdopendir(openat(parent, name, O_RDONLY | O_DIRECTORY));
    if (!folder)
        err(1, "%s", name);

    bool is_mine = worker->turn == worker->number;
    worker->turn = worker->turn + 1 < worker->count ? worker->turn + 1 : 0;

    for (const struct dirent *entry; (entry = readdir(folder));) {
        bool is_dots = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
        if (entry->d_type == DT_DIR && !is_dots)
            walk(worker, dirfd(folder), entry->d_name);
        else if (entry->d_type == DT_REG && is_mine)
            take_file(worker, dirfd(folder), entry->d_name);
    }
    closedir(folder);
}

int main(int argc, char **argv)
{
    static struct worker worker = {.copy = -1};
    if (argc != 4)
        errx(2, "usage: snapshot read|copy FOLDER PROCESSES");

    worker.count = strtol(argv[3], NULL, 10);
    if (worker.count < 1)
        errx(2, "PROCESSES must be at least 1");
    while (worker.number + 1 < worker.count && fork() == 0)
        worker.number++;

    if (strcmp(argv[1], "copy") == 0) {
        worker.copy = open(getenv("TMPDIR") ?: "/var/tmp", O_WRONLY | O_TMPFILE, 0600);
        if (worker.copy < 0)
            err(1, "TMPDIR");
    }
    walk(&worker, AT_FDCWD, argv[2]);
    store(&worker);

    int status = 0;
    if (worker.number + 1 < worker.count && wait(&status) < 0)
        err(1, "fork");
    return status != 0;
}
