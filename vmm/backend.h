/* The host's KVM. */
#pragma once

#include "base/error.h"

/* Returns a descriptor, or -1 with advice for the user. */
int backend_open(struct error *error);

/* "vmx", "svm", "pvm", or "unknown". It costs a few system calls: ask only when it is needed. */
const char *backend_name(void);

/* Whether that backend's boundary is VT-x or SVM. */
bool backend_is_hardware(const char *name);
