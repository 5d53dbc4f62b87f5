#include "image/build/draft.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/io.h"

#define PREFIX ".cordon-draft-"

static void sweep(int folder)
{
    int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return;
    for (const struct dirent *entry; (entry = readdir(stream));) {
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) != 0)
            continue;
        int file = openat(folder, entry->d_name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (file < 0)
            continue;
        if (flock(file, LOCK_EX | LOCK_NB) == 0)
            unlinkat(folder, entry->d_name, 0);
        close(file);
    }
    closedir(stream);
}

bool draft_open(struct draft *draft, int folder, unsigned mode, struct error *error)
{
    *draft = (struct draft){.folder = folder, .fd = -1};
    sweep(folder);
    uint64_t number;
    if (getrandom(&number, sizeof number, 0) != sizeof number)
        return fail_errno(error, "cannot name a temporary file");
    snprintf(draft->name, sizeof draft->name, PREFIX "%016lx", number);
    draft->fd = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    if (draft->fd < 0 && errno == EOPNOTSUPP) {
        draft->fd = openat(folder, draft->name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
        draft->named = draft->fd >= 0;
    }
    if (draft->fd < 0)
        return fail_errno(error, "cannot make a file");
    flock(draft->fd, LOCK_EX); /* where there are no locks, nothing is swept either */
    return true;
}

bool draft_commit(struct draft *draft, const char *name, struct error *error)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", draft->fd);
    if (fdatasync(draft->fd) != 0 ||
        (!draft->named && linkat(AT_FDCWD, self, draft->folder, draft->name, AT_SYMLINK_FOLLOW)))
        return fail_errno(error, "cannot store %s", name);
    draft->named = renameat(draft->folder, draft->name, draft->folder, name) != 0;
    return !draft->named || fail_errno(error, "cannot store %s", name);
}

void draft_close(struct draft *draft)
{
    if (draft->named)
        unlinkat(draft->folder, draft->name, 0);
    if (draft->fd >= 0)
        close(draft->fd);
    *draft = (struct draft){.fd = -1};
}

bool draft_write_file(int folder, const char *name, unsigned mode, const void *bytes, size_t size,
                      struct error *error)
{
    struct draft draft;
    bool ok = draft_open(&draft, folder, mode, error) &&
              (write_all(draft.fd, bytes, size) || fail_errno(error, "cannot write %s", name)) &&
              draft_commit(&draft, name, error);
    draft_close(&draft);
    return ok;
}

int draft_open_scratch(int folder, struct error *error)
{
    struct draft draft;
    if (!draft_open(&draft, folder, 0600, error))
        return -1;
    if (draft.named)
        unlinkat(folder, draft.name, 0);
    return draft.fd;
}
