#include "cli/receipt.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "base/json.h"
#include "base/process.h"
#include "policy/keys.h"

#define SIGNER_NAME "cordon-build"

bool receipt_open(const char *path, int *fd, struct error *error)
{
    struct key key;
    char *signer = process_find_helper(SIGNER_NAME, error);
    bool can_sign = signer && key_load(KEY_RECEIPT, &key, error);
    explicit_bzero(&key, sizeof key);
    free(signer);
    if (!can_sign)
        return false;
    *fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0666);
    return *fd >= 0 || fail_errno(error, "cannot write the receipt to %s", path);
}

/* The helper has no environment to find the key by, so the key comes first on its stdin. */
static bool write_request(int request, const json_t *facts, struct error *error)
{
    struct key key;
    bool written = key_load(KEY_RECEIPT, &key, error) &&
                   ((write_all(request, &key, sizeof key) && json_write_line(request, facts) &&
                     lseek(request, 0, SEEK_SET) == 0) ||
                    fail_errno(error, "cannot make the receipt"));
    explicit_bzero(&key, sizeof key);
    return written;
}

bool receipt_write(int fd, const json_t *facts, struct error *error)
{
    int request = memfd_create("receipt", MFD_CLOEXEC);
    char *signer = process_find_helper(SIGNER_NAME, error);
    const char *argv[] = {SIGNER_NAME, RECEIPT_COMMAND, NULL};
    int fds[] = {request, fd, STDERR_FILENO};
    struct spawn spawn = {signer, argv, fds, .fd_count = ARRAY_COUNT(fds)};
    struct process process;
    bool written = signer && write_request(request, facts, error) &&
                   process_spawn(&process, &spawn, error) &&
                   (process_wait(&process) == 0 || fail(error, "the receipt was not written"));
    free(signer);
    close(request);
    return written;
}
