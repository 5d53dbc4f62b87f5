#include "launcher/files/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/jail.h"
#include "launcher/files/unpack.h"

static const struct jail_rule volume_rules[] = {
    JAIL_ALLOW_IF(read, 0, HELPER_STREAM_FD),     /* the stream */
    JAIL_ALLOW_IF(write, 0, HELPER_PROGRESS_FD),  /* progress */
    JAIL_ALLOW_IF(write, 0, HELPER_REPORT_FD),    /* the report */
    JAIL_ALLOW_IF(pread64, 0, HELPER_OLD_FD),     /* the inodes that patches apply to */
    JAIL_ALLOW_IF(pwrite64, 0, HELPER_TARGET_FD), /* the next volume */
    JAIL_REFUSE(sysinfo, ENOSYS),                 /* qsort asks, for a large folder */
};

static const struct jail_rule output_rules[] = {
    JAIL_ALLOW_IF(read, 0, HELPER_STREAM_FD),              /* the stream; no file can be read */
    JAIL_ALLOW_IF(write, 0, HELPER_PROGRESS_FD),           /* progress */
    JAIL_ALLOW_IF(write, 0, HELPER_REPORT_FD),             /* the report */
    JAIL_ALLOW_IF(openat, 2, O_WRONLY | O_CREAT | O_EXCL), /* a new file, never an old one */
    JAIL_ALLOW_IF(openat, 2, O_RDONLY | O_DIRECTORY | O_NOFOLLOW), /* a folder just made */
    JAIL_ALLOW(mkdirat),                                           /* folders */
    JAIL_ALLOW(symlinkat),                                         /* symbolic links */
    JAIL_ALLOW_IF(linkat, 4, 0),                                   /* hard links */
    JAIL_ALLOW(pwrite64),                                          /* data */
    JAIL_ALLOW(ftruncate),                                         /* a final hole */
    JAIL_ALLOW_IF(utimensat, 1, 0),                                /* the times of an open file */
};

/* It keeps its user, who is to own what it writes. */
bool helper_confine(enum grant_kind kind, struct error *error)
{
    const struct jail volume = {volume_rules, ARRAY_COUNT(volume_rules), .keep_user = true};
    const struct jail output = {output_rules, ARRAY_COUNT(output_rules), .keep_user = true,
                                .folder = HELPER_TARGET_FD};
    return jail_enter(kind == GRANT_OUTPUT ? &output : &volume, error);
}

/* If the pipe is full, the launcher has plenty to hear, or listens no more. */
static void tell_launcher(uint64_t work)
{
    (void)!write(HELPER_PROGRESS_FD, &work, sizeof work);
}

static void confine_and_unpack(enum grant_kind kind, uint64_t quota, struct unpack_report *report)
{
    /* From here on the helper can reach only its target. It has read nothing of the stream yet. */
    if (!helper_confine(kind, &report->error))
        return;

    const struct export_source source = {HELPER_STREAM_FD, quota, tell_launcher};
    if (kind == GRANT_OUTPUT)
        unpack_output(&source, HELPER_TARGET_FD, report);
    else
        unpack_volume(&source, HELPER_OLD_FD, HELPER_TARGET_FD, report);
}

int files_helper_main(int argc, char **argv)
{
    if (argc != 3)
        return STATUS_REFUSED;
    bool is_output = strcmp(argv[1], grant_kind_name(GRANT_OUTPUT)) == 0;
    uint64_t quota = strtoull(argv[2], NULL, 10);

    /* Ctrl-C is the launcher's to handle, and a file size limit is reported as an error. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);

    struct unpack_report report = {.result = EXPORT_FAILED};
    confine_and_unpack(is_output ? GRANT_OUTPUT : GRANT_VOLUME, quota, &report);

    if (!write_all(HELPER_REPORT_FD, &report, sizeof report))
        _exit(STATUS_REFUSED);
    _exit(EXIT_SUCCESS);
}
