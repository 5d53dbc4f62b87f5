#pragma once

#include "guest/mm/iter.h"

#define RANDOM_SEED_SIZE 32

void random_seed(const u8 seed[RANDOM_SEED_SIZE]);
void random_bytes(void *out, size_t size);
/* Fills the iterator: the count, or -EFAULT. */
long random_read(struct iter *out);
