/*
 * Makes programs trust the task's CA, however the image keeps its roots. The CA is added to each
 * store of roots, and the image's own stay, for TLS that passes through a `tcp` grant.
 */
#pragma once

#include "guest/fs/dentry.h"
#include "guest/lib/format.h"

/* Trusts one more CA, given as PEM: at the start, and when a resumed task has another. */
void trust_add_ca(const char *pem);

/* Call it when a name from a lower disk first gets its inode. Most stores are found this way. */
void trust_notice(struct dentry *dentry);

/* Points clients that carry their own roots at the system's, unless the task has told them where.
 */
void trust_add_variables(struct text *env);
