/*
 * What virtio 1.2 requires of a network device, a disk and a console (clauses 7.3.4 to 7.3.6), and
 * of how each treats its buffers. Each test names its section. standard_collect holds every buffer
 * to 2.7.5.1: a device writes none of its readable bytes.
 *
 * The other requirements bind only a device that offers a feature which none here has: the control
 * queue (5.1.6.5), segmentation and merged buffers, a disk's cache switch and lifetime, and a
 * console's emergency write (5.3.5.1) and further ports (5.3.6.2.1).
 */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "devices/blk.h"
#include "devices/console.h"
#include "devices/net.h"
#include "tests/unit/standard.h"
#include "tests/unit/unit.h"

#define DISK_SIZE   (8 * BLK_SECTOR)
#define DISK_HEADER ((uint32_t)sizeof(struct virtio_blk_outhdr))
#define NET_HEADER  ((uint32_t)sizeof(struct virtio_net_hdr_v1))
#define FRAME_MAX   (ETH_HLEN + 65535)

enum {
    RX = VIRTIO_RECEIVE,
    TX = VIRTIO_TRANSMIT
};

/* A disk with a cache. Only what is in `stable` would outlast a crash. */
static uint8_t cached[DISK_SIZE], stable[DISK_SIZE];
static unsigned flushes, used_at_flush;

static bool read_cache(void *context, void *bytes, size_t size, uint64_t offset,
                       struct error *error)
{
    (void)context, (void)error;
    memcpy(bytes, cached + offset, size);
    return true;
}

static bool write_cache(void *context, const void *bytes, size_t size, uint64_t offset,
                        struct error *error)
{
    (void)context, (void)error;
    memcpy(cached + offset, bytes, size);
    return true;
}

static bool flush_cache(void *context, struct error *error)
{
    (void)context, (void)error;
    memcpy(stable, cached, sizeof stable);
    flushes++;
    used_at_flush = driver_ring(0).used->idx;
    return true;
}

static bool fail_to_flush(void *context, struct error *error)
{
    (void)context;
    error_set(error, false, "it cannot be flushed");
    return false;
}

static const struct blk_store writable_store = {read_cache, write_cache, flush_cache, NULL};

static void attach_disk(const struct blk_store *store, uint64_t features)
{
    driver_attach(blk_new(MACHINE_ROLE_DISK, store, DISK_SIZE));
    standard_initialize(features);
}

static void fill(uint8_t *bytes, size_t size, unsigned seed)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)((i + seed) % 151);
}

struct reply {
    uint8_t status;
    uint32_t length;
    uint8_t bytes[BLK_SECTOR + 1];
};

/* `data` is a sector to send, or NULL. `room` is for data from the device. */
static struct reply request(uint32_t type, uint64_t sector, const uint8_t *data, uint32_t room,
                            uint32_t cut)
{
    struct {
        struct virtio_blk_outhdr header;
        uint8_t data[BLK_SECTOR];
    } bytes = {.header = {.type = type, .sector = sector}};
    if (data)
        memcpy(bytes.data, data, BLK_SECTOR);

    struct scattered buffer = {&bytes, data ? sizeof bytes : DISK_HEADER, room + 1, {cut, cut + 7}};
    standard_offer(0, &buffer);

    struct reply reply;
    reply.length = standard_collect(0, &buffer, reply.bytes);
    reply.status = reply.bytes[room];
    return reply;
}

/* 2.7.4.1: descriptors may part anywhere, and the header, data and status may share them. */
START_TEST(a_disk_request_may_be_cut_anywhere)
{
    attach_disk(&writable_store, FEATURE(BLK_F_FLUSH));
    for (uint32_t cut = 0; cut <= DISK_HEADER + BLK_SECTOR; cut++) {
        uint8_t data[BLK_SECTOR];
        fill(data, sizeof data, cut);
        ck_assert_uint_eq(request(VIRTIO_BLK_T_OUT, 5, data, 0, cut).status, VIRTIO_BLK_S_OK);
        ck_assert_mem_eq(cached + 5UL * BLK_SECTOR, data, sizeof data);

        struct reply reply = request(VIRTIO_BLK_T_IN, 5, NULL, BLK_SECTOR, cut);
        ck_assert_uint_eq(reply.status, VIRTIO_BLK_S_OK);
        ck_assert_mem_eq(reply.bytes, data, sizeof data);
    }
}
END_TEST

/* 2.7.8.2: all of the used length has been written, counting from the first writable byte. */
START_TEST(a_disks_used_length_covers_only_what_was_written)
{
    static const uint8_t data[BLK_SECTOR];
    attach_disk(&writable_store, FEATURE(BLK_F_FLUSH));
    ck_assert_uint_eq(request(VIRTIO_BLK_T_IN, 0, NULL, BLK_SECTOR, 0).length, BLK_SECTOR + 1);
    ck_assert_uint_eq(request(VIRTIO_BLK_T_OUT, 0, data, 0, 0).length, 1);
    ck_assert_uint_eq(request(VIRTIO_BLK_T_OUT, 8, data, 0, 0).length, 1);
    ck_assert_uint_eq(request(VIRTIO_BLK_T_FLUSH, 0, NULL, 0, 0).length, 1);

    struct reply failed = request(VIRTIO_BLK_T_IN, 8, NULL, BLK_SECTOR, 0);
    ck_assert_uint_eq(failed.status, VIRTIO_BLK_S_IOERR);
    ck_assert_uint_eq(failed.bytes[0], STANDARD_UNWRITTEN);
    ck_assert_uint_eq(failed.length, 0);
}
END_TEST

/*
 * 5.2.6.2: a disk that offers RO fails each write and changes nothing, whether or not the driver
 * has accepted that. 5.2.5.2: it offers FLUSH like any other.
 */
START_TEST(a_read_only_disk_fails_writes_and_takes_flushes)
{
    attach_disk(&(struct blk_store){.read = read_cache},
                FEATURE(BLK_F_FLUSH) | (_i ? FEATURE(BLK_F_RO) : 0));
    uint8_t data[BLK_SECTOR] = {1};
    ck_assert_uint_eq(request(VIRTIO_BLK_T_OUT, 0, data, 0, 0).status, VIRTIO_BLK_S_IOERR);
    ck_assert_uint_eq(request(VIRTIO_BLK_T_IN, 0, NULL, BLK_SECTOR, 0).bytes[0], 0);
    ck_assert_uint_eq(request(VIRTIO_BLK_T_FLUSH, 0, NULL, 0, 0).status, VIRTIO_BLK_S_OK);
}
END_TEST

/* 5.2.6.2: these get UNSUPP if a flag is unknown. None is offered, so here they always do. */
START_TEST(commands_that_are_not_offered_are_unsupported)
{
    static const uint32_t types[] = {VIRTIO_BLK_T_DISCARD, VIRTIO_BLK_T_WRITE_ZEROES, 14};
    uint8_t segments[BLK_SECTOR];
    memset(segments, 0xff, sizeof segments);
    attach_disk(&writable_store, FEATURE(BLK_F_FLUSH));
    ck_assert_uint_eq(request(types[_i], 0, segments, 0, 0).status, VIRTIO_BLK_S_UNSUPP);
    ck_assert_uint_eq(cached[0], 0);
}
END_TEST

/* 5.2.6.2, case 3: earlier writes are on the storage before a flush is reported done. */
START_TEST(a_flush_makes_earlier_writes_stable)
{
    uint8_t data[BLK_SECTOR] = {1};
    attach_disk(&writable_store, FEATURE(BLK_F_FLUSH));
    request(VIRTIO_BLK_T_OUT, 0, data, 0, 0);
    ck_assert_uint_eq(flushes, 0);

    ck_assert_uint_eq(request(VIRTIO_BLK_T_FLUSH, 0, NULL, 0, 0).status, VIRTIO_BLK_S_OK);
    ck_assert_uint_eq(stable[0], 1);
    ck_assert_uint_eq(used_at_flush, 1);
}
END_TEST

/* 5.2.6.2, case 1: if the driver declines FLUSH, a write is on the storage before it is done. */
START_TEST(without_flush_each_write_is_stable)
{
    uint8_t data[BLK_SECTOR] = {[BLK_SECTOR - 1] = 1};
    attach_disk(&writable_store, 0);
    ck_assert_uint_eq(request(VIRTIO_BLK_T_OUT, 0, data, 0, 100).status, VIRTIO_BLK_S_OK);
    ck_assert_uint_eq(stable[BLK_SECTOR - 1], 1);
    ck_assert_uint_eq(used_at_flush, 0);

    request(VIRTIO_BLK_T_IN, 0, NULL, BLK_SECTOR, 0);
    ck_assert_uint_eq(flushes, 1);
}
END_TEST

START_TEST(a_write_that_cannot_be_made_stable_ends_the_task)
{
    attach_disk(&(struct blk_store){read_cache, write_cache, fail_to_flush, NULL}, 0);
    const struct virtio_blk_outhdr write[1 + BLK_SECTOR / DISK_HEADER] = {{VIRTIO_BLK_T_OUT, 0, 0}};
    standard_offer(0, &(struct scattered){write, sizeof write, 1, {0}});
    driver_expect_end(OUTCOME_FAILED, "cannot be flushed");
}
END_TEST

/* Returns the gateway's end of the link. */
static int attach_net(uint64_t features)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    driver_attach(net_new(ends[0]));
    standard_initialize(features);
    return ends[1];
}

static struct {
    struct virtio_net_hdr_v1 header;
    uint8_t frame[FRAME_MAX + 1];
} packet;

static uint8_t frame[FRAME_MAX + 1];

/* Has the driver send `packet`, and checks that the gateway gets its frame as one message. */
static void send_packet(int gateway, uint32_t size, uint32_t cut)
{
    fill(packet.frame, size, cut);
    struct scattered buffer = {&packet, NET_HEADER + size, 0, {cut, cut + 7}};
    standard_offer(TX, &buffer);
    ck_assert_uint_eq(standard_collect(TX, &buffer, NULL), 0);

    ck_assert_int_eq(recv(gateway, frame, sizeof frame, 0), size);
    ck_assert(memcmp(frame, packet.frame, size) == 0);
}

/* Has the gateway send a frame, and checks that the driver gets it in `packet`. */
static void receive_packet(int gateway, uint32_t size, uint32_t cut)
{
    fill(frame, size, cut);
    ck_assert_int_eq(send(gateway, frame, size, 0), size);

    struct scattered buffer = {NULL, 0, NET_HEADER + FRAME_MAX, {cut, cut + 7}};
    standard_offer(RX, &buffer);
    ck_assert_uint_eq(standard_collect(RX, &buffer, &packet), NET_HEADER + size);
    ck_assert(memcmp(frame, packet.frame, size) == 0);
}

/* 2.7.4.1, and 2.7.8.2 for the lengths. */
START_TEST(a_frame_may_be_cut_anywhere)
{
    int gateway = attach_net(0);
    for (uint32_t cut = 0; cut < NET_HEADER + 60; cut++) {
        memset(&packet.header, 0, NET_HEADER);
        send_packet(gateway, 60, cut);
        receive_packet(gateway, 60, cut);
    }
}
END_TEST

/*
 * 5.1.4.1: the MTU is in range and stays, and a frame of it goes through whole. No longer one can
 * come, because the MTU is the most that the gateway's IPv4 headers can count.
 */
START_TEST(frames_of_the_whole_mtu_pass)
{
    int gateway = attach_net(FEATURE(NET_F_MTU));
    uint32_t mtu = (uint32_t)standard_read_config(offsetof(struct virtio_net_config, mtu), 2);
    ck_assert_uint_eq(mtu, UINT16_MAX);

    send_packet(gateway, ETH_HLEN + mtu, 0);
    receive_packet(gateway, ETH_HLEN + mtu, 0);
    standard_initialize(FEATURE(NET_F_MTU));
    ck_assert_uint_eq(standard_read_config(offsetof(struct virtio_net_config, mtu), 2), mtu);
}
END_TEST

/*
 * 5.1.6.2.2: unknown flags are ignored, and so is hdr_len. Without NEEDS_CSUM the place of the
 * checksum is not used, and the checksum need not be right. With it the gateway needs none either.
 */
START_TEST(the_header_of_a_sent_frame_changes_nothing)
{
    int gateway = attach_net(FEATURE(NET_F_CSUM));
    packet.header = (struct virtio_net_hdr_v1){
        .flags = _i ? VIRTIO_NET_HDR_F_NEEDS_CSUM : 0xf8,
        .hdr_len = UINT16_MAX,
        .csum_start = _i ? 34 : UINT16_MAX,
        .csum_offset = _i ? 16 : UINT16_MAX,
    };
    send_packet(gateway, 60, 0);
}
END_TEST

/*
 * 5.1.6.3.2 and 5.1.6.4.1: a frame takes one buffer, and says so. It is not a segment, and has no
 * flags unless GUEST_CSUM was agreed. test_link.c has the checksums themselves.
 */
START_TEST(the_header_of_a_received_frame_keeps_to_the_features)
{
    int gateway = attach_net(_i ? FEATURE(NET_F_GUEST_CSUM) : FEATURE(NET_F_CSUM));
    receive_packet(gateway, 60, 0);
    ck_assert_uint_eq(packet.header.num_buffers, 1);
    ck_assert_uint_eq(packet.header.gso_type, VIRTIO_NET_HDR_GSO_NONE);
    ck_assert_uint_eq(packet.header.flags, _i ? VIRTIO_NET_HDR_F_DATA_VALID : 0);
}
END_TEST

/* 2.7.4.1, and 2.7.8.2 for the lengths. */
START_TEST(a_consoles_bytes_may_be_cut_anywhere)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    driver_attach(console_new(MACHINE_ROLE_STDIO, ends[0], ends[0], GIB));
    standard_initialize(0);

    for (uint32_t cut = 0; cut < 20; cut++) {
        uint8_t sent[20], got[30];
        fill(sent, sizeof sent, cut);
        struct scattered output = {sent, sizeof sent, 0, {cut, cut + 7}};
        standard_offer(TX, &output);
        ck_assert_uint_eq(standard_collect(TX, &output, NULL), 0);
        ck_assert_int_eq(read(ends[1], got, sizeof got), sizeof sent);
        ck_assert_mem_eq(got, sent, sizeof sent);

        ck_assert_int_eq(write(ends[1], sent + 1, sizeof sent - 1), sizeof sent - 1);
        struct scattered input = {NULL, 0, sizeof got, {cut, cut + 7}};
        standard_offer(RX, &input);
        ck_assert_uint_eq(standard_collect(RX, &input, got), sizeof sent - 1);
        ck_assert_mem_eq(got, sent + 1, sizeof sent - 1);
    }
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, a_disk_request_may_be_cut_anywhere);
    tcase_add_test(tests, a_disks_used_length_covers_only_what_was_written);
    tcase_add_loop_test(tests, a_read_only_disk_fails_writes_and_takes_flushes, 0, 2);
    tcase_add_loop_test(tests, commands_that_are_not_offered_are_unsupported, 0, 3);
    tcase_add_test(tests, a_flush_makes_earlier_writes_stable);
    tcase_add_test(tests, without_flush_each_write_is_stable);
    tcase_add_test(tests, a_write_that_cannot_be_made_stable_ends_the_task);
    tcase_add_test(tests, a_frame_may_be_cut_anywhere);
    tcase_add_test(tests, frames_of_the_whole_mtu_pass);
    tcase_add_loop_test(tests, the_header_of_a_sent_frame_changes_nothing, 0, 2);
    tcase_add_loop_test(tests, the_header_of_a_received_frame_keeps_to_the_features, 0, 2);
    tcase_add_test(tests, a_consoles_bytes_may_be_cut_anywhere);
}
