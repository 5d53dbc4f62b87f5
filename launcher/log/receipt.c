#include "launcher/log/receipt.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/process.h"
#include "policy/keys.h"

bool receipt_open(const char *path, int *fd, struct error *error)
{
    CLEANUP(free_text) char *signer = process_find_helper(AUDIT_PROGRAM, error);
    if (!signer)
        return false;

    /* The key is not kept while the task runs. */
    CLEANUP(key_wipe) struct key key;
    if (!key_load(KEY_RECEIPT, &key, error))
        return false;

    *fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0666);
    if (*fd < 0)
        return fail_errno(error, "cannot write the receipt to %s", path);
    return true;
}

/* The signer has no environment to find the key by, so it is given the key. */
static bool write_request(int request, const json_t *facts, struct error *error)
{
    CLEANUP(key_wipe) struct key key;
    if (!key_load(KEY_RECEIPT, &key, error))
        return false;

    if (!write_all(request, &key, sizeof key))
        return fail_errno(error, "cannot make the receipt");
    if (!json_write_line(request, facts))
        return fail_errno(error, "cannot make the receipt");
    if (lseek(request, 0, SEEK_SET) != 0)
        return fail_errno(error, "cannot make the receipt");
    return true;
}

bool receipt_write(int fd, const json_t *facts, struct error *error)
{
    CLEANUP(close_fd) int request = memory_file("receipt", NULL, 0);
    if (request < 0)
        return fail_errno(error, "cannot make the receipt");
    if (!write_request(request, facts, error))
        return false;

    const char *argv[] = {AUDIT_PROGRAM, RECEIPT_COMMAND, NULL};
    const int fds[] = {request, fd, STDERR_FILENO};
    const struct spawn spawn = {.argv = argv, .fds = fds, .fd_count = ARRAY_COUNT(fds)};
    struct process signer;
    if (!process_spawn(&signer, &spawn, error))
        return false;

    if (process_wait(&signer) != 0)
        return fail(error, "the receipt was not written");
    return true;
}
