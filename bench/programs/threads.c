/* `threads COUNT MILLIONS`: that many threads, each of which takes that many steps of arithmetic.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define THREADS_MAX 64

static long steps;

static void *compute(void *result)
{
    uint64_t state = 1;
    for (long i = 0; i < steps; i++) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
    *(uint64_t *)result = state;
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long count = strtol(argv[1], NULL, 10);
    steps = strtol(argv[2], NULL, 10) * 1000000;
    if (count < 1 || count > THREADS_MAX)
        return 2;

    pthread_t threads[THREADS_MAX];
    uint64_t results[THREADS_MAX];
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, compute, &results[i]) != 0)
            return 1;

    for (long i = 0; i < count; i++)
        if (pthread_join(threads[i], NULL) != 0 || results[i] != results[0])
            return 1;
    puts("done");
    return 0;
}
