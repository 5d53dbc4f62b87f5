/*
 * A draft is locked from its making to its closing. So a hidden file that can be locked has lost
 * its writer, and may be removed. Committing is link, then rename: link cannot replace a name, and
 * rename cannot take a file that has none.
 */
#include "image/build/draft.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"

#define PREFIX ".cordon-draft-"

static void remove_if_abandoned(int folder, const char *name)
{
    CLEANUP(close_fd) int fd = openat(folder, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        unlinkat(folder, name, 0);
}

static void sweep(int folder)
{
    DIR *stream = fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!stream)
        return;

    for (const struct dirent *entry = readdir(stream); entry; entry = readdir(stream))
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0)
            remove_if_abandoned(folder, entry->d_name);
    closedir(stream);
}

bool draft_open(struct draft *draft, int folder, unsigned mode, struct error *error)
{
    *draft = (struct draft){.folder = folder, .fd = -1};
    sweep(folder);

    uint64_t number;
    random_fill(&number, sizeof number);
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
    /* The data goes first, or a crash could leave the name on an empty file. */
    if (fdatasync(draft->fd) != 0)
        return fail_errno(error, "cannot store %s", name);

    if (!draft->named) {
        CLEANUP(free_text) char *self = xasprintf("/proc/self/fd/%d", draft->fd);
        if (linkat(AT_FDCWD, self, draft->folder, draft->name, AT_SYMLINK_FOLLOW) != 0)
            return fail_errno(error, "cannot store %s", name);
        draft->named = true;
    }

    if (renameat(draft->folder, draft->name, draft->folder, name) != 0)
        return fail_errno(error, "cannot store %s", name);
    draft->named = false;
    return true;
}

void draft_close(struct draft *draft)
{
    if (draft->named)
        unlinkat(draft->folder, draft->name, 0);
    draft->named = false;
    close_fd(&draft->fd);
}
