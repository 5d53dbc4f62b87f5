/* RAM, virtqueues and the MMIO transport, through a console. */
#include <fcntl.h>
#include <linux/virtio_config.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "devices/console.h"
#include "tests/unit/driver.h"
#include "tests/unit/unit.h"

#define SIZE MACHINE_CONSOLE_QUEUE_SIZE

enum {
    RX = VIRTIO_RECEIVE,
    TX = VIRTIO_TRANSMIT
};

static int input[2], output[2];

static void set_up(void)
{
    ck_assert(pipe2(input, O_NONBLOCK) == 0 && pipe2(output, O_NONBLOCK) == 0);
    driver_attach(console_new(MACHINE_ROLE_STDIO, input[0], output[1], GIB));
}

START_TEST(ranges_reach_only_ram)
{
    const struct ram *ram = &driver_bus.ram;
    ck_assert_ptr_eq(ram_range(ram, MACHINE_RAM_BASE, DRIVER_RAM, true), ram->host);
    ck_assert_ptr_null(ram_range(ram, MACHINE_RAM_BASE, DRIVER_RAM + 1, true));
    ck_assert_ptr_null(ram_range(ram, MACHINE_RAM_BASE - 1, 2, false));
    ck_assert_ptr_null(ram_range(ram, DRIVER_END + 1, 0, false));
    ck_assert_ptr_null(ram_range(ram, DRIVER_DATA, UINT64_MAX, false));
    ck_assert_ptr_null(ram_range(ram, UINT64_MAX, 2, false));
}
END_TEST

START_TEST(chains_are_gathered_and_indices_wrap)
{
    memcpy(driver_at(DRIVER_DATA), "abcdef", sizeof "abcdef");
    driver_describe(TX, 3, DRIVER_DATA + 4, 2, NEXT);
    driver_describe(TX, 4, DRIVER_DATA, 0, NEXT);
    driver_describe(TX, 5, DRIVER_DATA, 1, NEXT);
    driver_describe(TX, 6, DRIVER_DATA + 1, 1, 0);
    for (unsigned i = 0; i < UINT16_MAX + SIZE; i++) {
        char text[8] = "";
        driver_offer(TX, 3);
        if (read(output[0], text, sizeof text) != 4 || strcmp(text, "efab") != 0)
            ck_abort_msg("round %u gave \"%s\"", i, text);
    }
    ck_assert_uint_eq(driver_ring(TX).used->idx, SIZE - 1);
    ck_assert_uint_eq(driver_ring(TX).used->ring[0].id, 3);
}
END_TEST

static const struct {
    unsigned queue;
    struct vring_desc first, second;
    const char *reason;
} bad_chains[] = {
    {TX, {DRIVER_DATA, 1, NEXT, 0}, {0}, "longer than the queue"},
    {TX, {DRIVER_DATA, 1, NEXT, SIZE}, {0}, "out of range"},
    {TX, {DRIVER_END - 1, 2, 0, 0}, {0}, "outside RAM"},
    {TX, {MACHINE_POWER_BASE, 4, 0, 0}, {0}, "outside RAM"},
    {TX, {UINT64_MAX, 2, 0, 0}, {0}, "outside RAM"},
    {TX, {DRIVER_DATA, 16, VRING_DESC_F_INDIRECT, 0}, {0}, "indirect"},
    {TX, {DRIVER_DATA, 1, NEXT, 1}, {DRIVER_DATA, UINT32_MAX, 0, 0}, "4 GiB"},
    {TX, {DRIVER_DATA, 1, WRITE, 0}, {0}, "is writable"},
    {RX, {DRIVER_DATA, 1, WRITE | NEXT, 1}, {DRIVER_DATA, 1, 0, 0}, "follows a writable"},
    {RX, {DRIVER_DATA, 1, 0, 0}, {0}, "not writable"},
    {RX, {DRIVER_DATA, 0, WRITE, 0}, {0}, "not writable"},
};

START_TEST(bad_chain_ends_the_guest)
{
    ck_assert_int_eq(write(input[1], "x", 1), 1);
    struct vring ring = driver_ring(bad_chains[_i].queue);
    ring.desc[0] = bad_chains[_i].first;
    ring.desc[1] = bad_chains[_i].second;
    driver_offer(bad_chains[_i].queue, 0);
    driver_expect_end(OUTCOME_CRASHED, bad_chains[_i].reason);
    ck_assert_int_eq(*(char *)driver_at(DRIVER_DATA), 0);
    ck_assert_uint_eq(ring.used->idx, 0);
}
END_TEST

START_TEST(bad_available_ring_ends_the_guest)
{
    static const struct {
        uint16_t index, head;
        const char *reason;
    } cases[] = {
        {SIZE + 1, 1, "leaps"}, {0, 1, "leaps"}, {2, SIZE, "out of range"}, {2, 0, "in flight"}};
    driver_describe(RX, 0, DRIVER_DATA, 1, WRITE);
    driver_offer(RX, 0);
    driver_expect_running();
    driver_ring(RX).avail->ring[1] = cases[_i].head;
    driver_ring(RX).avail->idx = cases[_i].index;
    driver_write(VIRTIO_MMIO_QUEUE_NOTIFY, RX);
    driver_expect_end(OUTCOME_CRASHED, cases[_i].reason);
}
END_TEST

START_TEST(input_reports_its_real_length_then_its_end)
{
    struct vring ring = driver_ring(RX);
    driver_describe(RX, 0, DRIVER_DATA, 100, WRITE);
    driver_offer(RX, 0);
    ck_assert(!driver_poll());
    ck_assert_int_eq(write(input[1], "abc", 3), 3);
    ck_assert(driver_poll() && driver_bus.timers[0].pending);
    ck_assert_uint_eq(ring.used->ring[0].len, 3);
    ck_assert_str_eq(driver_at(DRIVER_DATA), "abc");
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_INTERRUPT_STATUS), VIRTIO_MMIO_INT_VRING);
    close(input[1]);
    driver_offer(RX, 0);
    ck_assert(ring.used->idx == 2 && ring.used->ring[1].len == 0);
}
END_TEST

START_TEST(half_written_buffer_may_not_shrink)
{
    driver_describe(TX, 0, DRIVER_DATA, MIB, 0);
    driver_offer(TX, 0);
    driver_expect_running();
    driver_describe(TX, 0, DRIVER_DATA, 1, 0);
    driver_write(VIRTIO_MMIO_QUEUE_NOTIFY, TX);
    driver_expect_end(OUTCOME_CRASHED, "shrank");
}
END_TEST

START_TEST(held_device_serves_nothing)
{
    driver_bus.devices[0]->held[TX] = HELD_FOR_PROMPT;
    driver_describe(TX, 0, DRIVER_DATA, 1, 0);
    driver_offer(TX, 0);
    ck_assert(!driver_poll() && driver_ring(TX).used->idx == 0);
    driver_bus.devices[0]->held[TX] = 0;
    ck_assert(driver_poll());
}
END_TEST

static void negotiate(uint32_t low_features, uint32_t high_features)
{
    driver_write(VIRTIO_MMIO_STATUS, 0);
    driver_write(VIRTIO_MMIO_DRIVER_FEATURES, low_features);
    driver_write(VIRTIO_MMIO_DRIVER_FEATURES_SEL, 1);
    driver_write(VIRTIO_MMIO_DRIVER_FEATURES, high_features);
    driver_write(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_FEATURES_OK);
}

static void start(void)
{
    driver_write(VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_FEATURES_OK | VIRTIO_CONFIG_S_DRIVER_OK);
}

START_TEST(features_must_be_offered_and_modern)
{
    negotiate(0, 1);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_STATUS), VIRTIO_CONFIG_S_FEATURES_OK);
    negotiate(0, 0);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_STATUS), 0);
    negotiate(1 << VIRTIO_RING_F_INDIRECT_DESC, 1);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_STATUS), 0);
    start();
    driver_expect_end(OUTCOME_CRASHED, "without agreed features");
}
END_TEST

static const struct {
    struct virtq_layout layout;
    const char *reason;
} bad_layouts[] = {
    {{0, DRIVER_DATA, DRIVER_DATA, DRIVER_DATA}, "power of two"},
    {{3, DRIVER_DATA, DRIVER_DATA, DRIVER_DATA}, "power of two"},
    {{2 * SIZE, DRIVER_DATA, DRIVER_DATA, DRIVER_DATA}, "power of two"},
    {{4, DRIVER_DATA + 8, DRIVER_DATA, DRIVER_DATA}, "misaligned"},
    {{4, DRIVER_DATA, DRIVER_DATA + 1, DRIVER_DATA}, "misaligned"},
    {{4, DRIVER_DATA, DRIVER_DATA, DRIVER_DATA + 2}, "misaligned"},
    {{4, DRIVER_END - 48, DRIVER_DATA, DRIVER_DATA}, "outside RAM"},
    {{4, DRIVER_DATA, DRIVER_END - 8, DRIVER_DATA}, "outside RAM"},
    {{4, DRIVER_DATA, DRIVER_DATA, DRIVER_END - 32}, "outside RAM"},
};

static void write_address(uint64_t offset, uint64_t address)
{
    driver_write(offset, (uint32_t)address);
    driver_write(offset + 4, (uint32_t)(address >> 32));
}

START_TEST(bad_layout_ends_the_guest)
{
    const struct virtq_layout *layout = &bad_layouts[_i].layout;
    negotiate(0, 1);
    driver_write(VIRTIO_MMIO_QUEUE_NUM, (uint32_t)layout->size);
    write_address(VIRTIO_MMIO_QUEUE_DESC_LOW, layout->descriptors);
    write_address(VIRTIO_MMIO_QUEUE_AVAIL_LOW, layout->available);
    write_address(VIRTIO_MMIO_QUEUE_USED_LOW, layout->used);
    driver_write(VIRTIO_MMIO_QUEUE_READY, 1);
    start();
    driver_expect_end(OUTCOME_CRASHED, bad_layouts[_i].reason);
}
END_TEST

START_TEST(queue_must_exist)
{
    negotiate(0, 1);
    driver_write(VIRTIO_MMIO_QUEUE_SEL, 2);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_QUEUE_NUM_MAX), 0);
    driver_write(_i ? VIRTIO_MMIO_QUEUE_NOTIFY : VIRTIO_MMIO_QUEUE_NUM, 2);
    driver_expect_end(OUTCOME_CRASHED, "does not exist");
}
END_TEST

#define DEVICE MACHINE_VIRTIO_BASE

static const struct {
    uint64_t address;
    uint32_t width;
    bool writing;
    uint64_t value;
    const char *reason;
} bad_accesses[] = {
    {DEVICE + VIRTIO_MMIO_QUEUE_NOTIFY, 4, true, 2, "does not exist"},
    {DEVICE + VIRTIO_MMIO_QUEUE_NUM, 4, true, 4, "after DRIVER_OK"},
    {DEVICE + VIRTIO_MMIO_QUEUE_USED_HIGH, 4, true, 0, "after DRIVER_OK"},
    {DEVICE + VIRTIO_MMIO_DRIVER_FEATURES, 4, true, 0, "after FEATURES_OK"},
    {DEVICE + VIRTIO_MMIO_STATUS, 4, true, 1, "cleared"},
    {DEVICE + VIRTIO_MMIO_STATUS, 2, true, 0, "width"},
    {DEVICE + VIRTIO_MMIO_STATUS, 8, false, 0, "width"},
    {DEVICE + VIRTIO_MMIO_STATUS + 1, 4, false, 0, "no such register"},
    {DEVICE + VIRTIO_MMIO_CONFIG, 4, true, 0, "no such register"},
    {DEVICE + VIRTIO_MMIO_CONFIG + 1, 2, false, 0, "offset or width"},
    {DEVICE + VIRTIO_MMIO_CONFIG, 3, false, 0, "offset or width"},
    {DEVICE + VIRTIO_MMIO_CONFIG + 8, 8, false, 0, "offset or width"},
    {DEVICE + MACHINE_VIRTIO_STRIDE, 4, false, 0, "nothing takes"},
    {MACHINE_TIMER_BASE, 4, true, 0, "nothing takes"},
    {MACHINE_TIMER_BASE, 8, false, 0, "nothing takes"},
    {MACHINE_POWER_BASE, 8, true, 0, "nothing takes"},
};

START_TEST(bad_access_ends_the_guest)
{
    uint64_t value = bad_accesses[_i].value;
    bus_access(&driver_bus, 0, bad_accesses[_i].address, &value, bad_accesses[_i].width,
               bad_accesses[_i].writing);
    driver_expect_end(OUTCOME_CRASHED, bad_accesses[_i].reason);
}
END_TEST

START_TEST(power_off_is_written_once)
{
    for (uint32_t status = 7; status < 9; status++)
        bus_access(&driver_bus, 0, MACHINE_POWER_BASE, &status, sizeof status, true);
    ck_assert(driver_bus.outcome.kind == OUTCOME_EXITED && driver_bus.outcome.code == 7);
}
END_TEST

START_TEST(terminal_size_is_in_the_configuration)
{
    console_resize(driver_bus.devices[0], (struct console_size){.rows = 24, .columns = 80});
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_CONFIG), 24 << 16 | 80);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, ranges_reach_only_ram);
    tcase_add_test(tests, chains_are_gathered_and_indices_wrap);
    tcase_add_loop_test(tests, bad_chain_ends_the_guest, 0, ARRAY_COUNT(bad_chains));
    tcase_add_loop_test(tests, bad_available_ring_ends_the_guest, 0, 4);
    tcase_add_test(tests, input_reports_its_real_length_then_its_end);
    tcase_add_test(tests, half_written_buffer_may_not_shrink);
    tcase_add_test(tests, held_device_serves_nothing);
    tcase_add_test(tests, features_must_be_offered_and_modern);
    tcase_add_loop_test(tests, bad_layout_ends_the_guest, 0, ARRAY_COUNT(bad_layouts));
    tcase_add_loop_test(tests, queue_must_exist, 0, 2);
    tcase_add_loop_test(tests, bad_access_ends_the_guest, 0, ARRAY_COUNT(bad_accesses));
    tcase_add_test(tests, power_off_is_written_once);
    tcase_add_test(tests, terminal_size_is_in_the_configuration);
}
