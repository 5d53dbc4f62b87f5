/* Memory and random bytes, which cannot fail: running out ends the process, and so the task. */
#pragma once

#include <stddef.h>

#include "base/macros.h"

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const char *text, size_t most) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* Below it lie pages that cannot be touched, so that an overflow is a crash. */
void *xmap_stack(size_t size);

/* For CLEANUP. */
void free_text(char **text);

/* At most 256 bytes, from the kernel. */
void random_fill(void *bytes, size_t size);
