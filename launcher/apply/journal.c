/*
 * The file is an array of 16-bit slots: the version, and then one for each id. Those past its end
 * are 0. Two aligned bytes lie in one sector, so a power cut leaves a slot's old value or its new.
 */
#include "launcher/apply/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"
#include "policy/keys.h"

/* Version 1 differs only in that it has no SLOT_DROPPED and no SLOT_REFUSED_IN_BODY. */
#define JOURNAL_VERSION 2

/* Any other value is the status that the server answered with. */
enum slot {
    SLOT_UNSENT = 0,
    SLOT_UNKNOWN = 1,
    SLOT_UNKNOWN_AND_REPORTED = 2, /* only version 1 stores this */
    SLOT_DROPPED = 3,
    SLOT_REFUSED_IN_BODY = 0x8000, /* added to a status that would otherwise mean success */
};

static bool is_success(unsigned status)
{
    return status >= 200 && status <= 299;
}

struct mark journal_get(const struct journal *journal, unsigned id)
{
    unsigned slot = journal->slots[id];

    if (slot == SLOT_UNSENT)
        return (struct mark){.outcome = WRITE_UNSENT};
    if (slot == SLOT_UNKNOWN || slot == SLOT_UNKNOWN_AND_REPORTED)
        return (struct mark){.outcome = WRITE_UNKNOWN};
    if (slot == SLOT_DROPPED)
        return (struct mark){.outcome = WRITE_DROPPED};
    if (is_success(slot))
        return (struct mark){WRITE_APPLIED, slot};
    return (struct mark){WRITE_FAILED, slot & ~(unsigned)SLOT_REFUSED_IN_BODY};
}

static unsigned slot_for(struct mark mark)
{
    switch (mark.outcome) {
    case WRITE_UNSENT:
        return SLOT_UNSENT;
    case WRITE_DROPPED:
        return SLOT_DROPPED;
    case WRITE_APPLIED:
        return mark.status;
    case WRITE_FAILED:
        return is_success(mark.status) ? mark.status | SLOT_REFUSED_IN_BODY : mark.status;
    default:
        return SLOT_UNKNOWN;
    }
}

static bool store(struct journal *journal, unsigned index, unsigned value, struct error *error)
{
    uint16_t *slot = &journal->slots[index];

    *slot = (uint16_t)value;
    if (!pwrite_all(journal->fd, slot, sizeof *slot, index * sizeof *slot))
        return fail_errno(error, "cannot record the progress of the plan");
    if (fdatasync(journal->fd) != 0)
        return fail_errno(error, "cannot record the progress of the plan");
    return true;
}

bool journal_set(struct journal *journal, unsigned id, struct mark mark, struct error *error)
{
    return store(journal, id, slot_for(mark), error);
}

static bool lock_and_read(struct journal *journal, struct error *error)
{
    if (flock(journal->fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno == EWOULDBLOCK)
            return fail(error, "another cordon is applying this plan");
        return fail_errno(error, "cannot lock the progress of the plan");
    }

    if (!read_exactly(journal->fd, journal->slots, sizeof journal->slots) && errno != ENODATA)
        return fail_errno(error, "cannot read the progress of the plan");
    if (journal->slots[0] > JOURNAL_VERSION)
        return fail(error, "a later version of cordon has begun to apply this plan");
    return true;
}

bool journal_open(struct journal *journal, const char *task, struct error *error)
{
    *journal = (struct journal){.fd = -1};

    CLEANUP(free_text) char *path = state_folder("plans", error);
    if (!path)
        return false;
    CLEANUP(close_fd) int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return fail_errno(error, "cannot open %s", path);

    journal->fd = openat(folder, task, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (journal->fd < 0)
        return fail_errno(error, "cannot open the progress of the plan");
    if (!lock_and_read(journal, error))
        return false;

    /* The file's name must be on the disk too, or a power cut would lose every mark in it. */
    if (!store(journal, 0, JOURNAL_VERSION, error))
        return false;
    if (fsync(folder) != 0)
        return fail_errno(error, "cannot record the progress of the plan");
    return true;
}
