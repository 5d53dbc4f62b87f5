/* SHA-1 (FIPS 180-4), as the checksum of a file format. Nothing relies on it for security. */
#pragma once

#include "guest/lib/types.h"

#define SHA1_SIZE       20
#define SHA1_BLOCK_SIZE 64

struct sha1 {
    u32 state[SHA1_SIZE / 4];
    u8 block[SHA1_BLOCK_SIZE];
    u64 size;
};

struct sha1 sha1_begin(void);
void sha1_add(struct sha1 *hash, const void *bytes, size_t size);
void sha1_end(struct sha1 *hash, u8 digest[SHA1_SIZE]);
