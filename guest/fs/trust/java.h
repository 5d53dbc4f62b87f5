/* Java's `cacerts`, in both of the forms that a JDK reads without being given a password. */
#pragma once

#include "guest/fs/inode.h"

/* Adds a certificate, given as PEM. A file of any other form is left as it is. */
void java_store_add(struct inode *store, const char *pem);
