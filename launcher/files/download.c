#include "launcher/files/download.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "launcher/files/files.h"

/* The helper reads stdin itself, so no byte of the stream passes through this process. */
static bool receive(struct files *files, struct error *error)
{
    struct file_grant *file = &files->grants[0];
    if (!store_open(&file->store, GRANT_OUTPUT, file->host_path, error))
        return false;
    if (!unpacker_start_on(&file->unpacker, STDIN_FILENO, GRANT_OUTPUT, file->grant->size,
                           file->store.draft, error))
        return false;

    return files_finish(files, FILES_DUE_ALL, error);
}

int download_main(int argc, char **argv)
{
    if (argc != 4)
        return STATUS_REFUSED;
    signal(SIGCHLD, SIG_DFL);

    const struct grant grant = {
        .kind = GRANT_OUTPUT,
        .size = strtoull(argv[2], NULL, 10),
        .name = argv[3],
        .path = argv[3],
    };
    struct files files = {.count = 1, .report = json_object()};
    files.grants[0] = (struct file_grant){
        .grant = &grant,
        .host_path = xstrdup(argv[1]),
        .lower_fd = -1,
        .spill_fd = -1,
        .disk_fd = -1,
        .facts = files.report,
    };

    int status = EXIT_SUCCESS;
    struct error error;
    if (!receive(&files, &error)) {
        say("%s", error.text);
        status = files.over_quota ? STATUS_OTHER_LIMIT : STATUS_REFUSED;
    }

    files_close(&files);
    dprintf(STDOUT_FILENO, "%d\n", status);
    return status;
}
