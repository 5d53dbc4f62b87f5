/* HMAC-SHA-256 (RFC 2104), for the programs that must start quickly. */
#pragma once

#include "base/sha256.h"

#define HMAC_KEY_SIZE 32

/* Compare the result with digest_equal, which takes the same time wherever two values differ. */
struct digest hmac_sha256(const uint8_t key[HMAC_KEY_SIZE], const void *bytes, size_t size);
