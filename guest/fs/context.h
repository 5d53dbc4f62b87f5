/* A process's root, working folder and umask. */
#pragma once

#include "guest/fs/dentry.h"

struct fs_context {
    unsigned references;
    struct dentry *root, *working;
    u32 umask;
};

/* The current process's. */
struct fs_context *fs_context(void);
