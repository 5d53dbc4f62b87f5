/*
 * The bus, the virtio transport, the virtqueues and each device. An input is a guest's moves, each
 * a letter and its operands, with their widths in bytes:
 *
 *   m  offset:2 size:1 bytes                        writes to RAM, from DATA on
 *   r  offset:2 size:1 bytes                        the same from its start, where the rings are
 *   d  queue:1 index:1 offset:3 size:4 flags:1      a descriptor; `next` is the following one
 *   o  queue:1 head:1                               offers a chain, and notifies
 *   w  register:1 value:4                           writes a register
 *   a  offset:2 width:1 writing:1 value:8           any access beside RAM
 *   t  rate:3                                       the device is throttled to that rate
 *   p                                               the host's end moves, and is polled
 */
#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "devices/blk.h"
#include "devices/bus.h"
#include "devices/console.h"
#include "devices/net.h"
#include "devices/notes.h"
#include "guest/abi/machine.h"
#include "guest/abi/net.h"
#include "tests/fuzz/fuzz.h"

#define DATA      (64 * KIB)
#define RAM_SIZE  (DATA + 65 * KIB)
#define DISK_SIZE (16 * KIB)

struct guest {
    struct bus bus;
    struct vring rings[VIRTIO_QUEUES_MAX];
    int peer;          /* the far end of the device's socket, if it has one */
    uint64_t received; /* there */
    void (*move_peer)(struct guest *guest);
};

static void write_register(struct guest *guest, uint64_t offset, uint32_t value)
{
    bus_access(&guest->bus, 0, MACHINE_VIRTIO_BASE + offset, &value, sizeof value, true);
}

static void write_ram(struct guest *guest, uint64_t base, struct input *input)
{
    uint64_t offset = base + input_number(input, 2);
    struct input bytes = input_bytes(input, input_byte(input));
    memcpy(guest->bus.ram.host + offset, bytes.data, bytes.size);
}

static void describe(const struct vring *ring, struct input *input)
{
    uint8_t index = input_byte(input);
    struct vring_desc *descriptor = &ring->desc[index % ring->num];
    descriptor->addr = MACHINE_RAM_BASE + input_number(input, 3);
    descriptor->len = (uint32_t)input_number(input, 4);
    descriptor->flags = input_byte(input);
    descriptor->next = index + 1;
}

static void access_anything(struct guest *guest, struct input *input)
{
    uint64_t address = MACHINE_MMIO_BASE + input_number(input, 2);
    uint32_t width = (input_byte(input) - 1U) % 8 + 1;
    bool writing = input_byte(input) & 1;
    uint64_t value = input_number(input, 8);
    bus_access(&guest->bus, 0, address, &value, width, writing);
}

static void poll_host(struct guest *guest)
{
    struct pollfd watches[VIRTIO_QUEUES_MAX];
    if (guest->move_peer)
        guest->move_peer(guest);
    if (bus_watch(&guest->bus, watches) && poll(watches, VIRTIO_QUEUES_MAX, 0) > 0)
        bus_serve_ready(&guest->bus, watches);
}

static void move(struct guest *guest, struct input *input)
{
    uint8_t letter = input_byte(input);
    uint8_t operand = letter == 'd' || letter == 'o' || letter == 'w' ? input_byte(input) : 0;
    struct vring *ring = &guest->rings[operand % guest->bus.devices[0]->kind->queue_count];
    if (letter == 'm' || letter == 'r') {
        write_ram(guest, letter == 'm' ? DATA : 0, input);
    } else if (letter == 'd') {
        describe(ring, input);
    } else if (letter == 'o') {
        ring->avail->ring[ring->avail->idx++ % ring->num] = input_byte(input);
        write_register(guest, VIRTIO_MMIO_QUEUE_NOTIFY, operand);
    } else if (letter == 'w') {
        write_register(guest, operand, (uint32_t)input_number(input, 4));
    } else if (letter == 'a') {
        access_anything(guest, input);
    } else if (letter == 't') {
        uint64_t rate = input_number(input, 3);
        bus_throttle(&guest->bus,
                     &(struct throttle_limits){.rates = {[METER_DISK] = rate, [METER_NET] = rate}},
                     0);
    } else if (letter == 'p') {
        bus_stall(&guest->bus);
        poll_host(guest);
    }
}

/* RAM is an allocation of its exact size, so ASan sees any access beyond it. */
static void play(struct guest *guest, struct virtio *device, struct input input)
{
    struct bus *bus = &guest->bus;
    uint8_t *ram = xcalloc(RAM_SIZE, 1);
    *bus = (struct bus){
        .ram = {.host = ram, .size = RAM_SIZE}, .devices = {device}, .device_count = 1};
    virtio_hand_over(device, &bus->ram, &bus->outcome, MACHINE_RAM_BASE);
    for (unsigned i = 0; i < device->kind->queue_count; i++) {
        const struct virtq_layout *layout = &device->registers.layouts[i];
        guest->rings[i] = (struct vring){(unsigned)layout->size,
                                         (void *)(ram + (layout->descriptors - MACHINE_RAM_BASE)),
                                         (void *)(ram + (layout->available - MACHINE_RAM_BASE)),
                                         (void *)(ram + (layout->used - MACHINE_RAM_BASE))};
    }
    while (input.size && bus->outcome.kind == OUTCOME_RUNNING)
        move(guest, &input);
    /* The host's end is sound, so any ending is the guest's own doing. */
    REQUIRE(bus->outcome.kind != OUTCOME_FAILED);
    if (guest->move_peer)
        guest->move_peer(guest);
    free(ram);
}

static bool read_disk(void *disk, void *bytes, size_t size, uint64_t offset, struct error *error)
{
    (void)error;
    REQUIRE(offset <= DISK_SIZE && size <= DISK_SIZE - offset);
    memcpy(bytes, (char *)disk + offset, size);
    return true;
}

static bool write_disk(void *disk, const void *bytes, size_t size, uint64_t offset,
                       struct error *error)
{
    (void)error;
    REQUIRE(offset <= DISK_SIZE && size <= DISK_SIZE - offset);
    memcpy((char *)disk + offset, bytes, size);
    return true;
}

void fuzz_blk(struct input input)
{
    bool writable = input_byte(&input) != 'R';
    char disk[DISK_SIZE] = {0};
    struct blk_store store = {
        .read = read_disk, .write = writable ? write_disk : NULL, .context = disk};
    struct guest guest = {0};
    struct virtio *device = blk_new(MACHINE_ROLE_DISK, &store, DISK_SIZE);
    play(&guest, device, input);
    REQUIRE(writable || !guest.bus.outcome.disk_written_bytes);
    free(device);
}

static int connect_peer(struct guest *guest, int type, int buffer_size)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends) == 0);
    REQUIRE(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &buffer_size, sizeof buffer_size) == 0);
    guest->peer = ends[1];
    return ends[0];
}

static void move_stream(struct guest *guest)
{
    char bytes[16 * KIB];
    for (ssize_t size; (size = read(guest->peer, bytes, sizeof bytes)) > 0;)
        guest->received += (uint64_t)size;
    send(guest->peer, "some input", 10, 0);
}

void fuzz_console(struct input input)
{
    uint64_t limit = input_number(&input, 2);
    struct guest guest = {.move_peer = move_stream};
    int fd = connect_peer(&guest, SOCK_STREAM, 4 * KIB);
    struct virtio *device = console_new(MACHINE_ROLE_STDIO, fd, fd, limit);
    play(&guest, device, input);
    REQUIRE(guest.received == guest.bus.outcome.output_bytes && guest.received <= limit);
    REQUIRE(guest.bus.outcome.kind != OUTCOME_OUTPUT_LIMIT || guest.received == limit);
    free(device);
    close(fd);
    close(guest.peer);
}

static void move_frames(struct guest *guest)
{
    static const char frame[60] = "a frame";
    for (ssize_t size; (size = recv(guest->peer, NULL, 0, MSG_TRUNC)) >= 0;) {
        REQUIRE(size >= ETH_HLEN && size <= NET_FRAME_MAX);
        guest->received += (uint64_t)size;
    }
    send(guest->peer, frame, sizeof frame, 0);
}

void fuzz_net(struct input input)
{
    struct guest guest = {.move_peer = move_frames};
    int fd = connect_peer(&guest, SOCK_SEQPACKET, NET_FRAME_MAX);
    struct virtio *device = net_new(fd);
    play(&guest, device, input);
    REQUIRE(guest.received == guest.bus.outcome.net_sent_bytes);
    free(device);
    close(fd);
    close(guest.peer);
}

void fuzz_notes(struct input input)
{
    uint64_t trace_limit = input_byte(&input);
    int fd = file_of((struct input){0});
    struct guest guest = {0};
    struct virtio *device = notes_new(fd, trace_limit);
    play(&guest, device, input);
    notes_flush(device);
    free(device);

    struct buffer shown = {0};
    file_take(fd, &shown);
    REQUIRE(is_safe_to_show(&shown));
    REQUIRE(shown.size <= (trace_limit ?: NOTES_MAX + 5 * (size_t)NOTES_LINE_MAX));
    for (const char *line = shown.data; *line; line = strchrnul(line, '\n') + 1)
        REQUIRE(strncmp(line, "cordon: ", 8) == 0 && strchr(line, '\n'));
    buffer_free(&shown);
}
