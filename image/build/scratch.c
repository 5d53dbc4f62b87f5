#include "image/build/scratch.h"

#include <unistd.h>

bool draft_write_file(int folder, const char *name, unsigned mode, const void *bytes, size_t size,
                      struct error *error)
{
    struct draft draft;
    bool ok = draft_open(&draft, folder, mode, error) &&
              (write_all(draft.fd, bytes, size) || fail_errno(error, "cannot write %s", name)) &&
              draft_commit(&draft, name, error);
    draft_close(&draft);
    return ok;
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
