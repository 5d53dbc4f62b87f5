/*
 * Random bytes: the ChaCha20 key stream (RFC 8439 §2.3) under the host's seed. A freestanding
 * kernel can link no library for it; a test holds it to OpenSSL's output.
 */
#include "guest/kernel/random.h"

#include <linux/random.h>

#include "guest/kernel/resume.h"
#include "guest/kernel/syscall.h"
#include "guest/lib/chacha20.h"
#include "guest/lib/string.h"

static u32 key[CHACHA20_KEY_WORDS];
static u64 next_block;

void random_seed(const u8 seed[RANDOM_SEED_SIZE])
{
    memcpy(key, seed, sizeof key);
}

long random_read(struct iter *out)
{
    /* A checkpoint may have caught this vCPU on its way into the call. */
    resume_check();

    size_t done = 0;
    while (out->left) {
        u32 blocks[8][CHACHA20_BLOCK_WORDS];
        size_t size = MIN(out->left, sizeof blocks);
        for (size_t i = 0; i * sizeof blocks[0] < size; i++)
            chacha20_block(blocks[i], key, next_block++);
        size_t put = iter_put(out, blocks, size);
        done += put;
        if (put < size)
            return done ? (long)done : -EFAULT;
    }
    return (long)done;
}

void random_bytes(void *out, size_t size)
{
    struct iter iter = iter_of_kernel(out, size);
    random_read(&iter);
}

SYSCALL(getrandom, uaddr buffer, size_t size, unsigned flags)
{
    const unsigned exclusive = GRND_RANDOM | GRND_INSECURE;
    if (flags & ~(GRND_NONBLOCK | exclusive) || (flags & exclusive) == exclusive)
        return -EINVAL;
    struct iter out = iter_of_user(buffer, size);
    return random_read(&out);
}
