/*
 * What virtio 1.2 requires of every device (clause 7.3), and of one on MMIO (7.3.2). Each test
 * names its section. docs/guest-interface.md lists where the devices depart from them.
 *
 * The other requirements bind only a device that offers a feature or a region which none here
 * has: 2.6.1 (resetting one queue), 2.7.5.3.2 (indirect descriptors), 2.8 (packed rings), 2.10.2
 * (shared memory), and the parts of 2.7.7.2 and 2.7.10.2 about event indices.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "devices/blk.h"
#include "devices/console.h"
#include "devices/net.h"
#include "devices/notes.h"
#include "tests/unit/standard.h"
#include "tests/unit/unit.h"
#include "vmm/disk.h"

enum {
    RX = VIRTIO_RECEIVE,
    TX = VIRTIO_TRANSMIT
};

enum kind {
    CONSOLE,
    NOTES,
    READ_ONLY_DISK,
    DISK,
    NETWORK,
    KINDS
};

static int peer; /* the host's end of a console or of the network */

static void attach(enum kind kind)
{
    int ends[2];
    int type = kind == NETWORK ? SOCK_SEQPACKET : SOCK_STREAM;
    ck_assert_int_eq(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends), 0);
    peer = ends[1];

    if (kind == CONSOLE)
        driver_attach(console_new(MACHINE_ROLE_STDIO, ends[0], ends[0], GIB));
    else if (kind == NOTES)
        driver_attach(notes_new(ends[0], 0));
    else if (kind == NETWORK)
        driver_attach(net_new(ends[0]));
    else
        driver_attach(disk_new_file(MACHINE_ROLE_DISK, memfd_create("disk", 0), MIB, kind == DISK));
}

static bool is_disk(enum kind kind)
{
    return kind == READ_ONLY_DISK || kind == DISK;
}

static unsigned request_queue(enum kind kind)
{
    return is_disk(kind) ? 0 : TX;
}

/* Offers a buffer that the device can use at once: bytes to send, or a disk's read of sector 0. */
static void offer_request(enum kind kind)
{
    static const char zeros[64];
    struct scattered request = {zeros, sizeof zeros, 0, {0}};
    if (is_disk(kind))
        request = (struct scattered){zeros, sizeof(struct virtio_blk_outhdr), BLK_SECTOR + 1, {0}};
    standard_offer(request_queue(kind), &request);
}

static unsigned used_count(unsigned queue)
{
    driver_expect_running();
    return driver_ring(queue).used->idx;
}

/* 2.1.2: before DRIVER_OK a device takes no buffer and reports none. */
START_TEST(nothing_is_used_before_driver_ok)
{
    attach(_i);
    unsigned queue = request_queue(_i);
    ck_assert(standard_negotiate(FEATURE(F_VERSION_1)));
    standard_set_up_queue(queue, STANDARD_SIZE, STANDARD_RINGS);
    offer_request(_i);
    ck_assert(!driver_poll());
    ck_assert_uint_eq(used_count(queue), 0);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_INTERRUPT_STATUS), 0);

    standard_add_status(VIRTIO_CONFIG_S_DRIVER_OK);
    driver_write(VIRTIO_MMIO_QUEUE_NOTIFY, queue);
    ck_assert_uint_eq(used_count(queue), 1);
}
END_TEST

/*
 * 2.2.2: no feature is offered without those that it needs, and none of these needs another.
 * 6.2: VERSION_1 is among them, and SR_IOV, which is for PCI, is not.
 */
START_TEST(the_features_are_those_of_the_manual)
{
    const uint64_t disk = FEATURE(BLK_F_SIZE_MAX) | FEATURE(BLK_F_SEG_MAX) | FEATURE(BLK_F_FLUSH);
    const uint64_t features[KINDS] = {
        [CONSOLE] = FEATURE(CONSOLE_F_SIZE),
        [READ_ONLY_DISK] = disk | FEATURE(BLK_F_RO),
        [DISK] = disk,
        [NETWORK] = FEATURE(NET_F_CSUM) | FEATURE(NET_F_GUEST_CSUM) | FEATURE(NET_F_MTU) |
                    FEATURE(NET_F_MAC),
    };
    attach(_i);
    ck_assert_uint_eq(standard_offered_features(), features[_i] | FEATURE(F_VERSION_1));

    driver_write(VIRTIO_MMIO_DEVICE_FEATURES_SEL, 2);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_DEVICE_FEATURES), 0);
}
END_TEST

/* 2.2.2: each subset is agreed to, again after a reset, and the device works with it. */
START_TEST(each_subset_of_the_features_works)
{
    attach(_i);
    uint64_t optional = standard_offered_features() & ~FEATURE(F_VERSION_1);
    uint64_t subset = 0;
    do {
        for (int again = 0; again < 2; again++) {
            standard_initialize(subset);
            offer_request(_i);
            ck_assert_uint_eq(used_count(request_queue(_i)), 1);
        }
        subset = (subset - optional) & optional;
    } while (subset != 0);
}
END_TEST

/* 2.2.2: a device refuses features by leaving FEATURES_OK clear. 6.2: it may insist on VERSION_1.
 */
START_TEST(other_features_are_refused)
{
    attach(_i);
    uint64_t offered = standard_offered_features();
    for (unsigned bit = 0; bit < 64; bit++)
        if (!(offered & VIRTIO_FEATURE(bit)))
            ck_assert(!standard_negotiate(offered | VIRTIO_FEATURE(bit)));
    ck_assert(!standard_negotiate(offered & ~FEATURE(F_VERSION_1)));
    ck_assert(standard_negotiate(offered));
}
END_TEST

/* 2.4.1: a reset clears the status. 4.2.2.1: and InterruptStatus, and each queue's QueueReady. */
START_TEST(a_reset_clears_the_registers)
{
    attach(_i);
    standard_initialize(0);
    offer_request(_i);
    standard_add_status(VIRTIO_CONFIG_S_FAILED);

    driver_write(VIRTIO_MMIO_STATUS, 0);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_STATUS), 0);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_INTERRUPT_STATUS), 0);
    for (unsigned queue = 0; queue <= request_queue(_i); queue++) {
        driver_write(VIRTIO_MMIO_QUEUE_SEL, queue);
        ck_assert_uint_eq(driver_read(VIRTIO_MMIO_QUEUE_READY), 0);
    }
    driver_expect_running();
}
END_TEST

/*
 * 2.4.1: after a reset a device leaves its queues alone and reports nothing. 4.2.2.1: nor does it
 * touch a queue whose QueueReady is 0. The driver may then use that memory for anything.
 */
START_TEST(a_stopped_queue_is_not_touched)
{
    attach(_i / 2 ? NETWORK : CONSOLE);
    standard_initialize(0);
    standard_offer(RX, &(struct scattered){.writable_size = 100});
    if (_i % 2)
        standard_set_ready(RX, 0);
    else
        driver_write(VIRTIO_MMIO_STATUS, 0);

    /* A device that read these rings would find them broken. */
    static uint8_t other_data[DRIVER_DATA + 100 - STANDARD_RINGS];
    memset(other_data, 0x77, sizeof other_data);
    memset(other_data + 64 * KIB, 0, 64 * KIB); /* the other queue, which may run */
    memcpy(driver_at(STANDARD_RINGS), other_data, sizeof other_data);

    ck_assert_int_eq(write(peer, "input", 5), 5);
    ck_assert(!driver_poll());
    driver_write(VIRTIO_MMIO_QUEUE_NOTIFY, RX);
    driver_write(VIRTIO_MMIO_QUEUE_NOTIFY, TX);
    driver_expect_running();
    ck_assert(memcmp(driver_at(STANDARD_RINGS), other_data, sizeof other_data) == 0);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_INTERRUPT_STATUS), 0);
}
END_TEST

/* 4.2.2.2 has a driver stop a queue with QueueReady. It can then be set up as in 4.2.3.2. */
START_TEST(a_stopped_queue_can_be_set_up_again)
{
    attach(_i);
    unsigned queue = request_queue(_i);
    standard_initialize(0);
    offer_request(_i);
    standard_set_ready(queue, 1); /* which changes nothing */
    offer_request(_i);
    ck_assert_uint_eq(used_count(queue), 2);

    standard_set_ready(queue, 0);
    standard_set_up_queue(queue, 4, DRIVER_END - MIB);
    offer_request(_i);
    ck_assert_uint_eq(used_count(queue), 1);
}
END_TEST

START_TEST(a_queue_that_starts_late_is_checked_too)
{
    attach(CONSOLE);
    standard_set_ready(TX, 0);
    driver_write(VIRTIO_MMIO_QUEUE_USED_HIGH, 0);
    driver_write(VIRTIO_MMIO_QUEUE_READY, 1);
    driver_expect_end(OUTCOME_CRASHED, "outside RAM");
}
END_TEST

/* A half-written buffer is forgotten with its own queue, and only with that. */
START_TEST(stopping_a_queue_loses_no_byte_of_another_buffer)
{
    attach(CONSOLE);
    driver_describe(TX, 0, DRIVER_DATA, 4 * MIB, 0);
    driver_offer(TX, 0);
    standard_set_ready(_i ? TX : RX, 0);

    static char sink[MIB];
    size_t total = 0;
    for (ssize_t size; (size = read(peer, sink, sizeof sink)) > 0; driver_poll())
        total += (size_t)size;
    ck_assert_int_eq(total == 4 * MIB, !_i);

    if (_i)
        standard_set_up_queue(TX, 4, STANDARD_RINGS);
    standard_offer(TX, &(struct scattered){"next", 4, 0, {0}});
    ck_assert_int_eq(read(peer, sink, sizeof sink), 4);
}
END_TEST

/* 2.5.2: the field of each offered feature can be read before FEATURES_OK. */
START_TEST(configuration_can_be_read_before_features_ok)
{
    static const struct {
        enum kind kind;
        uint32_t offset, width, value;
    } fields[] = {
        {CONSOLE, offsetof(struct virtio_console_config, cols), 2, 80},
        {CONSOLE, offsetof(struct virtio_console_config, rows), 2, 24},
        {DISK, offsetof(struct virtio_blk_config, capacity), 4, MIB / BLK_SECTOR},
        {DISK, offsetof(struct virtio_blk_config, capacity) + 4, 4, 0},
        {DISK, offsetof(struct virtio_blk_config, size_max), 4, 64 * KIB},
        {DISK, offsetof(struct virtio_blk_config, seg_max), 4, 64},
        {NETWORK, offsetof(struct virtio_net_config, mac), 1, 2},
        {NETWORK, offsetof(struct virtio_net_config, mac) + 5, 1, 2},
        {NETWORK, offsetof(struct virtio_net_config, mtu), 2, 65535},
    };
    attach(fields[_i].kind);
    if (fields[_i].kind == CONSOLE)
        console_resize(driver_bus.devices[0], (struct console_size){.rows = 24, .columns = 80});

    driver_write(VIRTIO_MMIO_STATUS, 0);
    ck_assert_uint_eq(standard_read_config(fields[_i].offset, fields[_i].width), fields[_i].value);
}
END_TEST

/* 2.7.7.2: while the driver's flags are 0 each used buffer is reported, whatever used_event says.
 */
START_TEST(each_used_buffer_is_reported)
{
    attach(_i);
    standard_initialize(0);
    struct vring ring = driver_ring(request_queue(_i));
    vring_used_event(&ring) = 1000;

    for (int i = 0; i < 3; i++) {
        offer_request(_i);
        ck_assert_uint_eq(driver_read(VIRTIO_MMIO_INTERRUPT_STATUS), VIRTIO_MMIO_INT_VRING);
        driver_write(VIRTIO_MMIO_INTERRUPT_ACK, VIRTIO_MMIO_INT_VRING);
        ck_assert_uint_eq(driver_read(VIRTIO_MMIO_INTERRUPT_STATUS), 0);
    }
}
END_TEST

/* 2.7.10.2: the used ring's flags are 0 or 1, and a notification may come with nothing to do. */
START_TEST(a_spurious_notification_does_nothing)
{
    attach(_i);
    standard_initialize(0);
    unsigned queue = request_queue(_i);
    driver_write(VIRTIO_MMIO_QUEUE_NOTIFY, queue);
    ck_assert_uint_eq(used_count(queue), 0);

    offer_request(_i);
    driver_write(VIRTIO_MMIO_QUEUE_NOTIFY, queue);
    ck_assert_uint_eq(used_count(queue), 1);
    ck_assert_uint_eq(driver_ring(queue).used->flags, 0);
}
END_TEST

/* 4.2.2.1: the magic value and the version. The IDs are those of 5.1.1, 5.2.1 and 5.3.1. */
START_TEST(a_device_identifies_itself)
{
    static const uint32_t ids[KINDS] = {3, 3, 2, 2, 1};
    attach(_i);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_MAGIC_VALUE), 0x74726976);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_VERSION), 2);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_DEVICE_ID), ids[_i]);
}
END_TEST

/* 4.2.2.1: an event shows from when it happens until its own bit is acknowledged, and no longer. */
START_TEST(each_event_shows_until_it_is_acknowledged)
{
    attach(CONSOLE);
    standard_initialize(FEATURE(CONSOLE_F_SIZE));
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_INTERRUPT_STATUS), 0);

    offer_request(CONSOLE);
    console_resize(driver_bus.devices[0], (struct console_size){1, 1});
    for (int i = 0; i < 2; i++)
        ck_assert_uint_eq(driver_read(VIRTIO_MMIO_INTERRUPT_STATUS),
                          VIRTIO_MMIO_INT_VRING | VIRTIO_MMIO_INT_CONFIG);

    driver_write(VIRTIO_MMIO_INTERRUPT_ACK, VIRTIO_MMIO_INT_VRING);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_INTERRUPT_STATUS), VIRTIO_MMIO_INT_CONFIG);
    driver_write(VIRTIO_MMIO_INTERRUPT_ACK, VIRTIO_MMIO_INT_CONFIG);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_INTERRUPT_STATUS), 0);
}
END_TEST

/*
 * 4.2.2.1: ConfigGeneration differs whenever two reads might not fit together, even if the
 * configuration has changed back. 2.4.1: a device that is reset sends no notification of it.
 */
START_TEST(the_generation_shows_each_change)
{
    attach(CONSOLE);
    driver_write(VIRTIO_MMIO_STATUS, 0);
    console_resize(driver_bus.devices[0], (struct console_size){24, 80});
    uint32_t before = driver_read(VIRTIO_MMIO_CONFIG_GENERATION);
    standard_read_config(0, 2);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_CONFIG_GENERATION), before);

    console_resize(driver_bus.devices[0], (struct console_size){50, 132});
    console_resize(driver_bus.devices[0], (struct console_size){24, 80});
    ck_assert_uint_ne(driver_read(VIRTIO_MMIO_CONFIG_GENERATION), before);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_INTERRUPT_STATUS), 0);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, nothing_is_used_before_driver_ok, 0, KINDS);
    tcase_add_loop_test(tests, the_features_are_those_of_the_manual, 0, KINDS);
    tcase_add_loop_test(tests, each_subset_of_the_features_works, 0, KINDS);
    tcase_add_loop_test(tests, other_features_are_refused, 0, KINDS);
    tcase_add_loop_test(tests, a_reset_clears_the_registers, 0, KINDS);
    tcase_add_loop_test(tests, a_stopped_queue_is_not_touched, 0, 4);
    tcase_add_loop_test(tests, a_stopped_queue_can_be_set_up_again, 0, KINDS);
    tcase_add_test(tests, a_queue_that_starts_late_is_checked_too);
    tcase_add_loop_test(tests, stopping_a_queue_loses_no_byte_of_another_buffer, 0, 2);
    tcase_add_loop_test(tests, configuration_can_be_read_before_features_ok, 0, 9);
    tcase_add_loop_test(tests, each_used_buffer_is_reported, 0, KINDS);
    tcase_add_loop_test(tests, a_spurious_notification_does_nothing, 0, KINDS);
    tcase_add_loop_test(tests, a_device_identifies_itself, 0, KINDS);
    tcase_add_test(tests, each_event_shows_until_it_is_acknowledged);
    tcase_add_test(tests, the_generation_shows_each_change);
}
