/*
 * The application's memory. The kernel walks the page tables in software and brings pages in
 * itself, so it never takes a fault. These may allocate and read files, but never sleep.
 */
#pragma once

#include "guest/lib/types.h"

struct space;

/* 0 or -EFAULT. */
int copy_from_user(void *to, uaddr from, size_t size);
int copy_to_user(uaddr to, const void *from, size_t size);

/* The string's length, or -EFAULT, or -ENAMETOOLONG if it does not fit with its NUL. */
long copy_string_from_user(char *to, uaddr from, size_t capacity);

/* Copies within any address space, and returns how many bytes it reached. */
size_t space_copy(struct space *space, uaddr address, void *bytes, size_t size, bool to_space);

/* Whether another process is denied a range of up to a page. */
bool space_hides(const struct space *space, uaddr address, size_t size);
/* space_copy of up to a page for a debugger, which may also write to the read-only pages of private
 * regions. */
size_t space_force_copy(struct space *space, uaddr address, void *bytes, size_t size,
                        bool to_space);

/* Where a byte is, or NULL. Good to the end of its page, and until the next allocation. */
void *space_locate(struct space *space, uaddr address, bool write);
