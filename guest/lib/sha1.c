#include "guest/lib/sha1.h"

#define ROUNDS 80

static u32 rotate_left(u32 word, unsigned count)
{
    return word << count | word >> (32 - count);
}

/* The round's function plus its constant: sections 4.1.1 and 4.2.1. */
static u32 mix(unsigned round, u32 b, u32 c, u32 d)
{
    if (round < 20)
        return ((b & c) | (~b & d)) + 0x5a827999;
    if (round < 40)
        return (b ^ c ^ d) + 0x6ed9eba1;
    if (round < 60)
        return ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc;
    return (b ^ c ^ d) + 0xca62c1d6;
}

/* Section 6.1.2. */
static void take_block(struct sha1 *hash)
{
    u32 w[ROUNDS] = {0};
    for (unsigned i = 0; i < SHA1_BLOCK_SIZE; i++)
        w[i / 4] = w[i / 4] << 8 | hash->block[i];
    for (unsigned i = SHA1_BLOCK_SIZE / 4; i < ROUNDS; i++)
        w[i] = rotate_left(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);

    u32 *state = hash->state;
    u32 a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
    for (unsigned round = 0; round < ROUNDS; round++) {
        u32 next = rotate_left(a, 5) + mix(round, b, c, d) + e + w[round];
        e = d;
        d = c;
        c = rotate_left(b, 30);
        b = a;
        a = next;
    }

    state[0] += a;
    state[1] += b;
    state[2] += c;
    state[3] += d;
    state[4] += e;
}

struct sha1 sha1_begin(void)
{
    return (struct sha1){.state = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
}

static void add_byte(struct sha1 *hash, u8 byte)
{
    hash->block[hash->size % SHA1_BLOCK_SIZE] = byte;
    hash->size++;
    if (hash->size % SHA1_BLOCK_SIZE == 0)
        take_block(hash);
}

void sha1_add(struct sha1 *hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        add_byte(hash, ((const u8 *)bytes)[i]);
}

void sha1_end(struct sha1 *hash, u8 digest[SHA1_SIZE])
{
    /* Section 5.1.1: a one, zeros, and the length in bits. */
    u64 bits = hash->size * 8;
    add_byte(hash, 0x80);
    while (hash->size % SHA1_BLOCK_SIZE != SHA1_BLOCK_SIZE - sizeof bits)
        add_byte(hash, 0);
    for (int shift = 56; shift >= 0; shift -= 8)
        add_byte(hash, (u8)(bits >> shift));

    for (unsigned i = 0; i < SHA1_SIZE; i++)
        digest[i] = (u8)(hash->state[i / 4] >> (24 - 8 * (i % 4)));
}
