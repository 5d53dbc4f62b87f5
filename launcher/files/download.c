#include "launcher/files/download.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "launcher/files/files.h"

/* The helper reads stdin itself, so no byte of the stream passes through this process. */
static bool receive(struct files *files, const struct grant *grant, const char *path,
                    struct error *error)
{
    if (!files_add(files, grant, path, error))
        return false;

    struct file_grant *file = &files->grants[0];
    if (!store_open(&file->store, GRANT_OUTPUT, file->host_path, error))
        return false;
    if (!unpacker_start(&file->unpacker, grant, file->store.draft, -1, -1, error))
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
    struct files files = {.report = json_object()};

    int status = EXIT_SUCCESS;
    struct error error;
    if (!receive(&files, &grant, argv[1], &error)) {
        say("%s", error.text);
        status = files.over_quota ? STATUS_OTHER_LIMIT : STATUS_REFUSED;
    }

    files_close(&files);
    dprintf(STDOUT_FILENO, "%d\n", status);
    return status;
}
