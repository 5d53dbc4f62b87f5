/* Checkpoints whose headers no cordon would write. */
#include <string.h>

#include "vmm/checkpoint/saved.h"

#include "tests/unit/unit.h"

/* The places of three fields of the header, in 64-bit words. */
enum {
    MEMORY = 0,
    DEVICE_COUNT = 2,
    FIRST_SPILL_SIZE = 8,
};

static const struct {
    uint64_t size;
    const char *needed;
} scratch_sizes[] = {
    {2 * MIB, "of 2 MiB"},
    {2 * MIB + 1, "of 3 MiB"},
    {UINT64_MAX, "of 17592186044416 MiB"},
};

START_TEST(the_scratch_limit_that_is_needed_is_named_whatever_its_size)
{
    static uint8_t ram[MONITOR_MEMORY_MIN];
    static struct machine machine;
    machine.bus.ram = (struct ram){.host = ram, .size = sizeof ram};
    machine.bus.cpu_count = 1;
    scratch_add(&machine.scratch, &machine.bus, MIB);

    uint64_t file[2 * MONITOR_FILE_OFFSET / sizeof(uint64_t)] = {0};
    uint64_t *header = &file[MONITOR_FILE_OFFSET / sizeof(uint64_t)];
    header[MEMORY] = sizeof ram;
    header[DEVICE_COUNT] = 1;
    header[FIRST_SPILL_SIZE] = scratch_sizes[_i].size;
    struct monitor_checkpoints checkpoints = {.file = memory_file("saved", file, sizeof file)};

    struct error error;
    ck_assert(!saved_load(&machine, &checkpoints, NULL, &error));
    ck_assert_msg(strstr(error.text, scratch_sizes[_i].needed), "%s", error.text);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_scratch_limit_that_is_needed_is_named_whatever_its_size, 0,
                        ARRAY_COUNT(scratch_sizes));
}
