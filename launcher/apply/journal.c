#include "launcher/apply/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/io.h"
#include "policy/keys.h"

#define JOURNAL_VERSION 1

/* Two aligned bytes lie in one sector, so a power cut leaves the old state or the new. */
bool journal_set(struct journal *journal, json_int_t id, uint16_t state, struct error *error)
{
    journal->states[id] = state;
    return (pwrite_all(journal->fd, &state, sizeof state, (uint64_t)id * sizeof state) &&
            fdatasync(journal->fd) == 0) ||
           fail_errno(error, "cannot record the progress of the plan");
}

static bool load(struct journal *journal, int folder, const char *name, struct error *error)
{
    journal->fd = openat(folder, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (journal->fd < 0 || flock(journal->fd, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? fail(error, "another cordon is applying this plan")
                                    : fail_errno(error, "cannot open the progress of the plan");
    if (!read_exactly(journal->fd, journal->states, sizeof journal->states) && errno != ENODATA)
        return fail_errno(error, "cannot read the progress of the plan");
    if (journal->states[0] > JOURNAL_VERSION)
        return fail(error, "a later version of cordon has begun to apply this plan");
    return journal_set(journal, 0, JOURNAL_VERSION, error) &&
           (fsync(folder) == 0 || fail_errno(error, "cannot record the progress of the plan"));
}

bool journal_open(struct journal *journal, const struct plan *plan, struct error *error)
{
    *journal = (struct journal){.fd = -1};
    char *path = state_folder("plans", error);
    if (!path)
        return false;
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = folder >= 0 ? load(journal, folder, plan->task, error)
                          : fail_errno(error, "cannot open %s", path);
    if (folder >= 0)
        close(folder);
    free(path);
    return ok;
}
