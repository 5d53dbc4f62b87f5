/* The ChaCha20 block function (RFC 8439 §2.3), with a 64-bit counter and a nonce of zero. */
#pragma once

#include <stdint.h>

#define CHACHA20_KEY_WORDS   8
#define CHACHA20_BLOCK_WORDS 16

static inline uint32_t chacha20_rotate(uint32_t value, int bits)
{
    return value << bits | value >> (32 - bits);
}

static inline void chacha20_quarter_round(uint32_t *x, int a, int b, int c, int d)
{
    x[d] = chacha20_rotate(x[d] ^ (x[a] += x[b]), 16);
    x[b] = chacha20_rotate(x[b] ^ (x[c] += x[d]), 12);
    x[d] = chacha20_rotate(x[d] ^ (x[a] += x[b]), 8);
    x[b] = chacha20_rotate(x[b] ^ (x[c] += x[d]), 7);
}

static inline void chacha20_block(uint32_t *out, const uint32_t *key, uint64_t counter)
{
    uint32_t start[CHACHA20_BLOCK_WORDS] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    for (int i = 0; i < CHACHA20_KEY_WORDS; i++)
        start[4 + i] = key[i];
    start[12] = (uint32_t)counter;
    start[13] = (uint32_t)(counter >> 32);

    for (int i = 0; i < CHACHA20_BLOCK_WORDS; i++)
        out[i] = start[i];
    for (int round = 0; round < 20; round += 2) {
        for (int i = 0; i < 4; i++)
            chacha20_quarter_round(out, i, 4 + i, 8 + i, 12 + i);
        for (int i = 0; i < 4; i++)
            chacha20_quarter_round(out, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
    }
    for (int i = 0; i < CHACHA20_BLOCK_WORDS; i++)
        out[i] += start[i];
}
