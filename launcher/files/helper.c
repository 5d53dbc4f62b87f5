/* The process that reads an export stream. It confines itself before it reads the first byte. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/jail.h"
#include "launcher/files/files.h"
#include "launcher/files/unpack.h"

static const struct jail_rule volume_rules[] = {
    JAIL_ALLOW_IF(read, 0, UNPACK_STREAM_FD),     /* the stream */
    JAIL_ALLOW_IF(write, 0, UNPACK_REPORT_FD),    /* the report */
    JAIL_ALLOW_IF(pwrite64, 0, UNPACK_TARGET_FD), /* the next volume */
    JAIL_REFUSE(sysinfo, ENOSYS),                 /* qsort asks, for a large folder */
};

static const struct jail_rule output_rules[] = {
    JAIL_ALLOW_IF(read, 0, UNPACK_STREAM_FD),              /* the stream; no file can be read */
    JAIL_ALLOW_IF(write, 0, UNPACK_REPORT_FD),             /* the report */
    JAIL_ALLOW_IF(openat, 2, O_WRONLY | O_CREAT | O_EXCL), /* a new file, never an old one */
    JAIL_ALLOW_IF(openat, 2, O_RDONLY | O_DIRECTORY | O_NOFOLLOW), /* a folder just made */
    JAIL_ALLOW(mkdirat),                                           /* folders */
    JAIL_ALLOW(symlinkat),                                         /* symbolic links */
    JAIL_ALLOW_IF(linkat, 4, 0),                                   /* hard links */
    JAIL_ALLOW(pwrite64),                                          /* data */
    JAIL_ALLOW(ftruncate),                                         /* a final hole */
    JAIL_ALLOW_IF(utimensat, 1, 0),                                /* the times of an open file */
};

bool unpack_confine(bool is_output, struct error *error)
{
    struct jail jail = {
        .rules = is_output ? output_rules : volume_rules,
        .count = is_output ? ARRAY_COUNT(output_rules) : ARRAY_COUNT(volume_rules),
        .keep_user = true,
        .folder = is_output ? UNPACK_TARGET_FD : 0,
    };
    return jail_enter(&jail, error);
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
    if (unpack_confine(is_output, &report.error))
        (is_output ? unpack_output : unpack_volume)(UNPACK_STREAM_FD, UNPACK_TARGET_FD, quota,
                                                    &report);
    _exit(write_all(UNPACK_REPORT_FD, &report, sizeof report) ? EXIT_SUCCESS : STATUS_REFUSED);
}
