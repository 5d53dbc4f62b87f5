/* The kernel's heap. Memory comes zeroed and physically contiguous; see mm/page.h for shortage. */
#pragma once

#include "guest/lib/types.h"

#define KALLOC_MAX MIB

void *kalloc(size_t size) __attribute__((returns_nonnull));
/* Bytes past the old size are not cleared. */
void *krealloc(void *old, size_t size) __attribute__((returns_nonnull));
void kfree(void *memory);
char *kstrndup(const char *text, size_t most) __attribute__((returns_nonnull));
char *kstrdup(const char *text) __attribute__((returns_nonnull));
