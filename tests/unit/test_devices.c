/* virtio-blk and virtio-net. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "devices/blk.h"
#include "devices/net.h"
#include "guest/abi/net.h"
#include "tests/unit/driver.h"
#include "tests/unit/unit.h"
#include "vmm/disk.h"

#define SECTORS    (16 * MIB / BLK_SECTOR)
#define HEADER     (DRIVER_DATA - 32)
#define STATUS     (DRIVER_DATA - 8)
#define NET_HEADER sizeof(struct virtio_net_hdr_v1)

enum {
    RX = VIRTIO_RECEIVE,
    TX = VIRTIO_TRANSMIT
};

static int attach_disk(bool writable)
{
    int fd = memfd_create("disk", 0);
    driver_attach(disk_new_file(MACHINE_ROLE_DISK, fd, SECTORS * BLK_SECTOR, writable));
    return fd;
}

static uint8_t request(uint32_t type, uint64_t sector, uint32_t size, int flags)
{
    *(struct virtio_blk_outhdr *)driver_at(HEADER) = (struct virtio_blk_outhdr){type, 0, sector};
    driver_describe(0, 0, HEADER, sizeof(struct virtio_blk_outhdr), NEXT);
    driver_describe(0, 1, DRIVER_DATA, size, flags | NEXT);
    driver_describe(0, 2, STATUS, 1, WRITE);
    driver_offer(0, 0);
    return *(uint8_t *)driver_at(STATUS);
}

START_TEST(disk_keeps_what_is_written_and_is_zero_elsewhere)
{
    int fd = attach_disk(true);
    ck_assert_uint_eq(driver_read(VIRTIO_MMIO_CONFIG), SECTORS);
    char *data = memset(driver_at(DRIVER_DATA), 'x', 2048);
    ck_assert_uint_eq(request(VIRTIO_BLK_T_OUT, 3, 512, 0), VIRTIO_BLK_S_OK);
    ck_assert_uint_eq(request(VIRTIO_BLK_T_FLUSH, 0, 0, 0), VIRTIO_BLK_S_OK);
    ck_assert_int_eq(lseek(fd, 0, SEEK_END), 2048);
    ck_assert_uint_eq(request(VIRTIO_BLK_T_IN, 2, 1536, WRITE), VIRTIO_BLK_S_OK);
    ck_assert(data[511] == 0 && data[512] == 'x' && data[1023] == 'x' && data[1024] == 0);
    ck_assert_uint_eq(driver_ring(0).used->ring[0].len, 1);
    ck_assert_uint_eq(driver_ring(0).used->ring[2].len, 1537);
    ck_assert_uint_eq(request(VIRTIO_BLK_T_IN, SECTORS - 1, 512, WRITE), VIRTIO_BLK_S_OK);
}
END_TEST

static const struct {
    uint64_t sector;
    uint32_t type, size;
    int flags;
    uint8_t status;
} bad_requests[] = {
    {SECTORS, VIRTIO_BLK_T_OUT, 512, 0, VIRTIO_BLK_S_IOERR},
    {SECTORS - 1, VIRTIO_BLK_T_OUT, 1024, 0, VIRTIO_BLK_S_IOERR},
    {1ULL << 55, VIRTIO_BLK_T_OUT, 512, 0, VIRTIO_BLK_S_IOERR}, /* times 512 it is 0 */
    {UINT64_MAX, VIRTIO_BLK_T_IN, 1024, WRITE, VIRTIO_BLK_S_IOERR},
    {0, VIRTIO_BLK_T_OUT, 100, 0, VIRTIO_BLK_S_IOERR},
    {0, VIRTIO_BLK_T_IN, MACHINE_DISK_REQUEST_MAX + 512, WRITE, VIRTIO_BLK_S_IOERR},
    {0, VIRTIO_BLK_T_IN, 512, 0, VIRTIO_BLK_S_IOERR},
    {0, VIRTIO_BLK_T_OUT, 512, WRITE, VIRTIO_BLK_S_IOERR},
    {0, VIRTIO_BLK_T_DISCARD, 16, 0, VIRTIO_BLK_S_UNSUPP},
};

START_TEST(bad_request_gets_a_status_and_moves_nothing)
{
    int fd = attach_disk(true);
    char *data = memset(driver_at(DRIVER_DATA), 'x', 1);
    ck_assert_uint_eq(request(bad_requests[_i].type, bad_requests[_i].sector, bad_requests[_i].size,
                              bad_requests[_i].flags),
                      bad_requests[_i].status);
    driver_expect_running();
    ck_assert(*data == 'x' && lseek(fd, 0, SEEK_END) == 0);
    ck_assert_uint_eq(driver_ring(0).used->ring[0].len, bad_requests[_i].flags == WRITE ? 0 : 1);
}
END_TEST

START_TEST(read_only_disk_refuses_writes)
{
    int fd = attach_disk(false);
    ck_assert(driver_read(VIRTIO_MMIO_DEVICE_FEATURES) & 1 << VIRTIO_BLK_F_RO);
    ck_assert_uint_eq(request(VIRTIO_BLK_T_OUT, 0, 512, 0), VIRTIO_BLK_S_IOERR);
    ck_assert_int_eq(lseek(fd, 0, SEEK_END), 0);
}
END_TEST

START_TEST(request_needs_a_header_and_a_writable_status)
{
    attach_disk(true);
    driver_describe(0, 0, HEADER, _i ? 15 : 16, NEXT);
    driver_describe(0, 1, STATUS, 1, _i ? WRITE : 0);
    driver_offer(0, 0);
    driver_expect_end(OUTCOME_CRASHED, "disk request");
}
END_TEST

START_TEST(full_host_disk_ends_the_task)
{
    driver_attach(disk_new_file(MACHINE_ROLE_SPILL, open("/dev/full", O_RDWR), MIB, true));
    driver_bus.devices[0]->path = "/out";
    request(VIRTIO_BLK_T_OUT, 0, 512, 0);
    driver_expect_end(OUTCOME_FAILED, "/out: the host's disk is full");
}
END_TEST

/* Each read lands on the available ring, and moves its index on by one. */
static bool offer_again(void *context, void *bytes, size_t size, uint64_t offset,
                        struct error *error)
{
    (void)context, (void)bytes, (void)size, (void)offset, (void)error;
    struct vring ring = driver_ring(0);
    ring.avail->ring[ring.avail->idx++ % ring.num] = 0;
    return true;
}

START_TEST(one_notification_does_bounded_work)
{
    driver_attach(blk_new(MACHINE_ROLE_DISK, &(struct blk_store){.read = offer_again}, MIB));
    request(VIRTIO_BLK_T_IN, 0, 512, WRITE);
    ck_assert_uint_eq(driver_ring(0).used->idx, MACHINE_DISK_QUEUE_SIZE);
}
END_TEST

static int attach_net(void)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    driver_attach(net_new(ends[0]));
    return ends[1];
}

START_TEST(frames_wait_for_room_and_keep_their_order)
{
    static uint8_t frame[NET_FRAME_MAX + 1];
    int gateway = attach_net();
    for (uint16_t i = 0; i < 100; i++) {
        *(uint8_t *)driver_at(DRIVER_DATA + i + NET_HEADER) = (uint8_t)i;
        driver_describe(TX, i, DRIVER_DATA + i, NET_HEADER + NET_FRAME_MAX, 0);
        driver_offer(TX, i);
    }
    ck_assert_uint_lt(driver_ring(TX).used->idx, 100);
    for (int i = 0; i < 100; i++) {
        ck_assert_int_eq(recv(gateway, frame, sizeof frame, MSG_DONTWAIT), NET_FRAME_MAX);
        ck_assert_int_eq(frame[0], i);
        driver_poll();
    }
    ck_assert_uint_eq(driver_ring(TX).used->idx, 100);
}
END_TEST

START_TEST(one_notification_receives_too)
{
    int gateway = attach_net();
    driver_describe(RX, 0, DRIVER_DATA, 100, WRITE);
    driver_offer(RX, 0);
    ck_assert_int_eq(send(gateway, "frame", 5, 0), 5);
    driver_write(VIRTIO_MMIO_QUEUE_NOTIFY, TX);
    ck_assert_uint_eq(driver_ring(RX).used->ring[0].len, NET_HEADER + 5);
    ck_assert_str_eq(driver_at(DRIVER_DATA + NET_HEADER), "frame");
    close(gateway);
    driver_offer(RX, 0);
    driver_expect_end(OUTCOME_FAILED, "gateway");
}
END_TEST

static const struct {
    unsigned queue;
    uint32_t size;
    int flags;
} bad_frames[] = {
    {TX, NET_HEADER, 0},
    {TX, NET_HEADER + NET_FRAME_MAX + 1, 0},
    {TX, 100, WRITE},
    {RX, 100, 0},
    {RX, NET_HEADER - 1, WRITE},
    {RX, NET_HEADER + 4, WRITE},
};

START_TEST(bad_frame_buffer_ends_the_guest)
{
    ck_assert_int_eq(send(attach_net(), "frame", 5, 0), 5);
    driver_describe(bad_frames[_i].queue, 0, DRIVER_DATA, bad_frames[_i].size,
                    bad_frames[_i].flags);
    driver_offer(bad_frames[_i].queue, 0);
    driver_expect_end(OUTCOME_CRASHED, "network");
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, disk_keeps_what_is_written_and_is_zero_elsewhere);
    tcase_add_loop_test(tests, bad_request_gets_a_status_and_moves_nothing, 0,
                        ARRAY_COUNT(bad_requests));
    tcase_add_test(tests, read_only_disk_refuses_writes);
    tcase_add_loop_test(tests, request_needs_a_header_and_a_writable_status, 0, 2);
    tcase_add_test(tests, full_host_disk_ends_the_task);
    tcase_add_test(tests, one_notification_does_bounded_work);
    tcase_add_test(tests, frames_wait_for_room_and_keep_their_order);
    tcase_add_test(tests, one_notification_receives_too);
    tcase_add_loop_test(tests, bad_frame_buffer_ends_the_guest, 0, ARRAY_COUNT(bad_frames));
}
