#include "image/build/scratch.h"

#include <stdlib.h>
#include <unistd.h>

const char *scratch_path(void)
{
    const char *path = getenv("TMPDIR");
    return path && *path ? path : "/tmp";
}

bool draft_write_file(int folder, const char *name, unsigned mode, const void *bytes, size_t size,
                      struct error *error)
{
    CLEANUP(draft_close) struct draft draft;
    if (!draft_open(&draft, folder, mode, error))
        return false;
    if (!write_all(draft.fd, bytes, size))
        return fail_errno(error, "cannot write %s", name);
    return draft_commit(&draft, name, error);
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
