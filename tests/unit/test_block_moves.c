/* The guest kernel's block moves choose a way by size and by distance. Each is held to libc's. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/unit.h"

/* guest/x86_64/copy.S, under these names. */
void *guest_memcpy(void *to, const void *from, size_t size);
void *guest_memmove(void *to, const void *from, size_t size);
void *guest_memset(void *to, int byte, size_t size);

#define PAGE    4096
#define LARGEST 600 /* well past the last size at which the way changes */
#define MARGIN  64
#define SOURCE  MARGIN

static uint8_t ours[PAGE + LARGEST + 3 * MARGIN], theirs[sizeof ours];

static void fill_both(unsigned seed)
{
    for (size_t i = 0; i < sizeof ours; i++)
        theirs[i] = (uint8_t)rand_r(&seed);
    memcpy(ours, theirs, sizeof ours);
}

/* The target is that much further into its page than the source. */
START_TEST(copies_match)
{
    size_t target = SOURCE + PAGE + (size_t)_i;
    for (size_t size = 0; size <= LARGEST; size++) {
        fill_both((unsigned)size);
        memcpy(theirs + target, theirs + SOURCE, size);
        ck_assert_ptr_eq(guest_memcpy(ours + target, ours + SOURCE, size), ours + target);
        ck_assert_msg(memcmp(ours, theirs, sizeof ours) == 0, "%zu bytes", size);
    }
}
END_TEST

START_TEST(overlapping_moves_match)
{
    size_t target = SOURCE + (size_t)_i;
    for (size_t size = 0; size <= LARGEST; size++) {
        fill_both((unsigned)size);
        memmove(theirs + target, theirs + SOURCE, size);
        ck_assert_ptr_eq(guest_memmove(ours + target, ours + SOURCE, size), ours + target);
        ck_assert_msg(memcmp(ours, theirs, sizeof ours) == 0, "%zu bytes", size);
    }
}
END_TEST

/* Only the low byte of the value counts. */
START_TEST(fills_match)
{
    size_t target = MARGIN + (size_t)_i;
    for (size_t size = 0; size <= LARGEST; size++) {
        int value = (int)size - LARGEST / 2;
        fill_both((unsigned)size);
        memset(theirs + target, value, size);
        ck_assert_ptr_eq(guest_memset(ours + target, value, size), ours + target);
        ck_assert_msg(memcmp(ours, theirs, sizeof ours) == 0, "%zu bytes", size);
    }
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, copies_match, -2, 34);
    tcase_add_loop_test(tests, overlapping_moves_match, -34, 35);
    tcase_add_loop_test(tests, fills_match, 0, 8);
}
