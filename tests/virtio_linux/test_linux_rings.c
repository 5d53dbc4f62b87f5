/*
 * The devices under Linux's ring code, at each size of queue. Buffers are cut at random, queues are
 * filled until Linux finds no room, and every byte that comes out is compared with what went in.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "devices/blk.h"
#include "devices/console.h"
#include "devices/net.h"
#include "tests/unit/unit.h"
#include "tests/virtio_linux/transport.h"
#include "vmm/disk.h"

#define SECTORS    64U
#define NET_HEADER ((uint32_t)sizeof(struct virtio_net_hdr_v1))
#define BYTES_MAX  1500U

/* So many buffers take a ring's indices past 65,535. One size of each device's queue gets them. */
#define PAST_THE_WRAP 70000
#define SOME          2000

enum {
    RX = VIRTIO_RECEIVE,
    TX = VIRTIO_TRANSMIT
};

/* What goes through the devices: any stretch of it, from any position. */
static const uint8_t *pattern_at(uint64_t position)
{
    enum {
        PERIOD = 65521
    };
    static uint8_t pattern[PERIOD + SLOT_SIZE];
    static bool is_made;
    for (size_t i = 0; !is_made && i < sizeof pattern; i++)
        pattern[i] = i < PERIOD ? (uint8_t)random_below(256) : pattern[i - PERIOD];
    is_made = true;
    return pattern + position % PERIOD;
}

struct request {
    struct buffer_in_ram buffer;
    unsigned readable;
    uint32_t length; /* that the device should write */
    uint8_t expected[2 * BLK_SECTOR + 1];
};

static uint8_t model[SECTORS * BLK_SECTOR];

/* Some requests run past the disk's end. False if the queue is full. */
static bool add_request(struct request *request, uint64_t number, unsigned queue_size)
{
    bool writing = random_below(2);
    uint32_t size = BLK_SECTOR * (1 + random_below(2));
    struct virtio_blk_outhdr header = {writing, 0, random_below(SECTORS)};
    unsigned most = random_below(20) ? 2 : queue_size / 2;

    struct buffer_in_ram *buffer = &request->buffer;
    buffer_begin(buffer, 0, number);
    request->readable = buffer_add(buffer, &header, sizeof header, MIN(2U, most / 2));
    if (writing)
        request->readable += buffer_add(buffer, pattern_at(number), size, most);
    buffer_add(buffer, NULL, writing ? 1 : size + 1, most);
    if (!linux_queue_add(queues[0], buffer->pieces, request->readable,
                         buffer->count - request->readable, request))
        return false;

    uint8_t *sectors = model + header.sector * BLK_SECTOR;
    bool fits = header.sector * BLK_SECTOR + size <= sizeof model;
    request->length = writing ? 1 : fits * (size + 1);
    if (fits && writing)
        memcpy(sectors, pattern_at(number), size);
    if (fits && !writing)
        memcpy(request->expected, sectors, size);
    request->expected[writing ? 0 : size] = fits ? VIRTIO_BLK_S_OK : VIRTIO_BLK_S_IOERR;
    return true;
}

static void take_request(const struct request *request)
{
    unsigned length;
    EXPECT(linux_queue_take(queues[0], &length) == request);
    EXPECT(length == request->length);

    uint8_t reply[sizeof request->expected];
    buffer_read(&request->buffer, request->readable, reply, length);
    EXPECT(memcmp(reply, request->expected, length) == 0);
}

START_TEST(a_disk_serves_full_queues)
{
    static struct request requests[MACHINE_DISK_QUEUE_SIZE];
    unsigned size = 1U << _i;
    int fd = memfd_create("disk", 0);
    ck_assert_int_eq(ftruncate(fd, sizeof model), 0);
    transport_start(disk_new_file(MACHINE_ROLE_DISK, fd, sizeof model, true), size);

    for (uint64_t done = 0, count; done < (size == 64 ? PAST_THE_WRAP : SOME); done += count) {
        count = 0;
        while (add_request(&requests[count], done + count, size))
            count++;
        linux_queue_kick(queues[0]);

        EXPECT(transport_interrupt(0));
        for (uint64_t i = 0; i < count; i++)
            take_request(&requests[i]);
    }

    ck_assert_uint_eq(transport_stop_queue(0), 0);
    static uint8_t file[sizeof model];
    ck_assert_int_eq(pread(fd, file, sizeof file, 0), sizeof file);
    ck_assert(memcmp(file, model, sizeof model) == 0);
}
END_TEST

/*
 * A console or a network device whose host end sends back all that it gets, so that what the driver
 * transmits has to come out of its receive queue. Linux's queue is the only thing that holds it up.
 */
static struct {
    int peer;
    bool has_frames;
    unsigned queue_size;
    uint64_t added[VIRTIO_QUEUES_MAX], taken[VIRTIO_QUEUES_MAX]; /* buffers */
    uint64_t sent, received;                                     /* bytes */
    uint32_t frame_sizes[1 << 16];
    struct buffer_in_ram buffers[VIRTIO_QUEUES_MAX][SLOT_COUNT];
} loop;

static void start_loop(bool has_frames, unsigned size)
{
    int ends[2];
    int type = has_frames ? SOCK_SEQPACKET : SOCK_STREAM;
    ck_assert_int_eq(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends), 0);
    loop.peer = ends[1];
    loop.has_frames = has_frames;
    loop.queue_size = size;

    /* It is small, so that transmit buffers wait too. */
    ck_assert_int_eq(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int)), 0);
    if (has_frames)
        transport_start(net_new(ends[0]), size);
    else
        transport_start(console_new(MACHINE_ROLE_STDIO, ends[0], ends[0], GIB), size);
}

static void echo(void)
{
    static uint8_t bytes[SLOT_SIZE];
    for (ssize_t size; (size = recv(loop.peer, bytes, sizeof bytes, MSG_PEEK)) > 0;) {
        ssize_t sent = send(loop.peer, bytes, (size_t)size, 0);
        if (sent <= 0)
            return;
        EXPECT(recv(loop.peer, bytes, (size_t)sent, 0) == sent);
    }
}

static bool add_buffer(unsigned queue)
{
    uint32_t header = loop.has_frames ? NET_HEADER : 0;
    uint32_t size = ETH_HLEN + random_below(BYTES_MAX - ETH_HLEN);
    uint8_t bytes[NET_HEADER + BYTES_MAX] = {0};
    memcpy(bytes + header, pattern_at(loop.sent), size);
    if (queue == RX && loop.has_frames)
        size = BYTES_MAX;

    uint64_t number = loop.added[queue];
    struct buffer_in_ram *buffer = &loop.buffers[queue][number % SLOT_COUNT];
    unsigned most = random_below(200) ? MIN(3U, loop.queue_size) : loop.queue_size;
    buffer_begin(buffer, queue, number);
    unsigned count = buffer_add(buffer, queue == TX ? bytes : NULL, header + size, most);

    unsigned readable = queue == TX ? count : 0;
    if (!linux_queue_add(queues[queue], buffer->pieces, readable, count - readable, buffer))
        return false;

    loop.added[queue]++;
    if (queue == TX) {
        loop.frame_sizes[(uint16_t)number] = size;
        loop.sent += size;
    }
    return true;
}

static void check_received(const struct buffer_in_ram *buffer, uint32_t length)
{
    uint8_t bytes[NET_HEADER + BYTES_MAX];
    uint32_t header = loop.has_frames ? NET_HEADER : 0;
    EXPECT(length > header && length <= sizeof bytes);
    EXPECT(!loop.has_frames || length - header == loop.frame_sizes[(uint16_t)loop.taken[RX]]);

    buffer_read(buffer, 0, bytes, length);
    EXPECT(memcmp(bytes + header, pattern_at(loop.received), length - header) == 0);
    loop.received += length - header;
}

static void take_buffers(unsigned queue)
{
    unsigned length;
    for (const void *buffer; (buffer = linux_queue_take(queues[queue], &length));) {
        EXPECT(buffer == &loop.buffers[queue][loop.taken[queue] % SLOT_COUNT]);
        if (queue == RX)
            check_received(buffer, length);
        else
            EXPECT(length == 0);
        loop.taken[queue]++;
    }
    EXPECT(!linux_queue_is_broken(queues[queue]));
}

/* Transmits `count` more buffers, and returns when all their bytes are back. */
static void run_loop(uint64_t count, void (*let_host_run)(void))
{
    uint64_t end = loop.added[TX] + count;
    while (loop.taken[TX] < end || loop.received < loop.sent) {
        for (unsigned queue = RX; queue <= TX; queue++) {
            bool has_room = true;
            while (has_room && (queue == RX || loop.added[TX] < end))
                has_room = add_buffer(queue);
            linux_queue_want_interrupts(queues[queue], random_below(2));
            linux_queue_kick(queues[queue]);
        }

        let_host_run();
        take_buffers(RX);
        take_buffers(TX);
    }
}

static void run_host(void)
{
    echo();
    transport_poll();
}

START_TEST(a_console_passes_a_stream_both_ways)
{
    unsigned size = 1U << _i;
    start_loop(false, size);
    run_loop(size == 16 ? 2 * PAST_THE_WRAP : SOME, run_host);
    ck_assert(size != 16 || loop.taken[RX] > UINT16_MAX);
}
END_TEST

START_TEST(a_network_device_passes_frames_both_ways)
{
    unsigned size = 1U << _i;
    start_loop(true, size);
    run_loop(size == 256 ? PAST_THE_WRAP : SOME, run_host);
    ck_assert_uint_eq(loop.taken[RX], loop.taken[TX]);
}
END_TEST

static atomic_bool is_done;

static void *serve_until_done(void *unused)
{
    while (!is_done) {
        run_host();
        sched_yield();
    }
    return unused;
}

static void yield(void)
{
    sched_yield();
}

/*
 * As when one vCPU fills a ring while the monitor's thread for another serves it. Virtio 1.2,
 * 2.7.8.2: the data and the length have to be there before the used index moves.
 */
START_TEST(the_driver_and_the_device_may_run_at_once)
{
    start_loop(_i, 32);
    pthread_t host;
    ck_assert_int_eq(pthread_create(&host, NULL, serve_until_done, NULL), 0);
    run_loop(SOME, yield);
    is_done = true;
    ck_assert_int_eq(pthread_join(host, NULL), 0);
}
END_TEST

/* As when Linux unbinds a driver from a device, and binds it again. */
START_TEST(stopped_queues_give_their_buffers_back_and_start_again)
{
    start_loop(_i, 32);
    for (unsigned size = 16; size > 0; size /= 2) {
        run_loop(100, run_host);
        add_buffer(RX);
        ck_assert_uint_gt(loop.added[RX], loop.taken[RX]);

        for (unsigned queue = RX; queue <= TX; queue++) {
            ck_assert_uint_eq(transport_stop_queue(queue), loop.added[queue] - loop.taken[queue]);
            loop.added[queue] = loop.taken[queue];
            transport_start_queue(queue, size);
        }
        loop.queue_size = size;
    }
}
END_TEST

/* The tests above rely on Linux to notice a device that gives back the wrong buffer. */
START_TEST(linux_notices_a_false_used_entry)
{
    start_loop(false, 8);
    ck_assert(add_buffer(TX));
    linux_queue_kick(queues[TX]);
    driver_ring(TX).used->ring[0].id = 7;

    unsigned length;
    ck_assert_ptr_null(linux_queue_take(queues[TX], &length));
    ck_assert(linux_queue_is_broken(queues[TX]));
}
END_TEST

/* The loops go over the logarithm of the queue's size. A disk's request needs several descriptors.
 */
void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_disk_serves_full_queues, 2, 8);
    tcase_add_loop_test(tests, a_console_passes_a_stream_both_ways, 0, 6);
    tcase_add_loop_test(tests, a_network_device_passes_frames_both_ways, 0, 11);
    tcase_add_loop_test(tests, the_driver_and_the_device_may_run_at_once, 0, 2);
    tcase_add_loop_test(tests, stopped_queues_give_their_buffers_back_and_start_again, 0, 2);
    tcase_add_test(tests, linux_notices_a_false_used_entry);
}
