/* Work that makes almost no system calls: `compute arithmetic MILLIONS` or `compute sort PASSES`.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SORT_COUNT (4 << 20)

static uint64_t next_random(uint64_t state)
{
    state ^= state << 13;
    state ^= state >> 7;
    return state ^ state << 17;
}

static uint64_t arithmetic(long steps)
{
    uint64_t state = 1;
    for (long i = 0; i < steps; i++)
        state = next_random(state);
    return state;
}

static int compare(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static uint64_t sort(long passes)
{
    static uint64_t numbers[SORT_COUNT];
    uint64_t state = 1;
    for (long pass = 0; pass < passes; pass++) {
        for (size_t i = 0; i < SORT_COUNT; i++)
            numbers[i] = state = next_random(state);
        qsort(numbers, SORT_COUNT, sizeof *numbers, compare);
    }
    return numbers[SORT_COUNT / 2];
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long amount = strtol(argv[2], NULL, 10);
    printf("%lu\n", strcmp(argv[1], "sort") == 0 ? sort(amount) : arithmetic(amount * 1000000));
    return 0;
}
