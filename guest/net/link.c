/*
 * The virtio-net driver, with Ethernet and IP.
 *
 * The device is left alone until the first frame is sent, or a socket listens. Frames to
 * send are laid end to end in one area, which starts over whenever the device has taken them all.
 */
#include "guest/net/link.h"

#include <linux/if_ether.h>
#include <linux/virtio_net.h>

#include "guest/drivers/virtio.h"
#include "guest/kernel/power.h"
#include "guest/kernel/random.h"
#include "guest/mm/heap.h"
#include "guest/net/net.h"

#define RECEIVE_BUFFERS 16
#define SEND_AREA_SIZE  (512 * KIB)
#define DEFAULT_TTL     64
#define DRAIN_PATIENCE  (5 * NS_PER_SECOND)

struct __attribute__((packed)) link_frame {
    struct virtio_net_hdr_v1 virtio;
    struct net_ethernet ethernet;
    struct net_ip ip;
    u8 payload[];
};

#define RECEIVE_BUFFER_SIZE (sizeof(struct virtio_net_hdr_v1) + NET_FRAME_MAX)

/*
 * The host holds most of a full frame in whole pages. At the start of a page, a buffer would put
 * each byte 25 further into its page than it was there, which AMD's CPUs copy 20 times slower.
 */
#define RECEIVE_OFFSET 64

static struct virtio_device *device;
static u8 *send_area;
static void *receive_buffers[RECEIVE_BUFFERS];
static size_t send_area_used, frames_in_flight;
static bool must_notify;
static bool expects_calls;
static u64 frames_sent;
static struct wait_queue progress;

/* See NET_PROTOCOL_RESTART. */
static u64 restart_number;
static bool restart_sent, restart_answered;

/* Long runs of pages may be hard to find later, and these cost no time until they are touched. */
void net_init(void)
{
    if (!virtio_find(MACHINE_ROLE_NET, NULL))
        return;
    send_area = kalloc(SEND_AREA_SIZE);
    for (size_t i = 0; i < RECEIVE_BUFFERS; i++)
        receive_buffers[i] = (u8 *)kalloc(RECEIVE_OFFSET + RECEIVE_BUFFER_SIZE) + RECEIVE_OFFSET;
}

bool link_exists(void)
{
    return send_area;
}

static void offer(void *buffer)
{
    virtq_add(&device->queues[0], &(struct segment){buffer, RECEIVE_BUFFER_SIZE, true}, 1, buffer);
}

static void service(struct virtio_device *serviced)
{
    (void)serviced;
    link_run();
}

static void start(void)
{
    device = virtio_find(MACHINE_ROLE_NET, NULL);
    device->service = service;
    for (size_t i = 0; i < RECEIVE_BUFFERS; i++)
        offer(receive_buffers[i]);
}

static void *reserve(u8 protocol, struct in6_addr to, size_t size)
{
    size_t total = sizeof(struct link_frame) + size;
    if (send_area_used + total > SEND_AREA_SIZE || !device->queues[1].free_count)
        return NULL;
    struct link_frame *frame = (void *)(send_area + send_area_used);
    *frame = (struct link_frame){
        .ethernet = {NET_GATEWAY_MAC, NET_GUEST_MAC, swap16(ETH_P_IP)},
        .ip = {.version_and_words = NET_IP_PLAIN,
               .size = swap16((u16)(sizeof frame->ip + size)),
               .ttl = DEFAULT_TTL,
               .protocol = protocol,
               .source = swap32(NET_GUEST_ADDRESS),
               .destination = swap32(address_to_ipv4(to))},
    };
    return frame->payload;
}

void link_commit(void)
{
    struct link_frame *frame = (void *)(send_area + send_area_used);
    size_t size = offsetof(struct link_frame, ip) + swap16(frame->ip.size);
    virtq_add(&device->queues[1], &(struct segment){frame, size, false}, 1, frame);
    send_area_used += size;
    frames_in_flight++;
    must_notify = true;
}

/* Whether other packets may follow. */
static bool restart(void)
{
    if (!device)
        start();
    if (restart_sent)
        return true;
    u64 *number = reserve(NET_PROTOCOL_RESTART, address_of_ipv4(NET_GATEWAY_ADDRESS), sizeof(u64));
    if (number) {
        random_bytes(&restart_number, sizeof restart_number);
        *number = restart_number;
        link_commit();
    }
    return restart_sent = number;
}

void *link_reserve(u8 protocol, struct in6_addr to, size_t size)
{
    return restart() ? reserve(protocol, to, size) : NULL;
}

void link_send_datagram(u16 from_port, struct endpoint to, struct bytes *data)
{
    size_t size = sizeof(struct net_udp) + data->size;
    struct net_udp *header = link_reserve(IPPROTO_UDP, to.address, size);
    if (!header)
        return;
    *header = (struct net_udp){swap16(from_port), swap16(to.port), swap16((u16)size), 0};
    bytes_take(data, header + 1, data->size);
    link_commit();
    link_run();
}

static void receive_datagram(struct in6_addr from, const struct net_udp *header, size_t size)
{
    if (size < sizeof *header)
        return;
    struct packet *packet = packet_create();
    packet->hop_limit = DEFAULT_TTL;
    bytes_append(&packet->data, header + 1, size - sizeof *header);
    udp_deliver((struct endpoint){from, swap16(header->source)},
                (struct endpoint){address_of_ipv4(NET_GUEST_ADDRESS), swap16(header->destination)},
                packet);
}

static void receive_frame(const struct link_frame *frame, size_t size)
{
    if (size < sizeof *frame || frame->ip.version_and_words != NET_IP_PLAIN)
        return;
    struct in6_addr from = address_of_ipv4(swap32(frame->ip.source));
    if (!restart_answered)
        restart_answered = restart_sent && frame->ip.protocol == NET_PROTOCOL_RESTART &&
                           *(const u64 *)frame->payload == restart_number;
    else if (frame->ip.protocol == IPPROTO_TCP)
        tcp_link_input(from, frame->payload, size - sizeof *frame);
    else if (frame->ip.protocol == IPPROTO_UDP)
        receive_datagram(from, (const void *)frame->payload, size - sizeof *frame);
}

static void collect(void)
{
    u32 size;
    for (void *buffer; (buffer = virtq_take(&device->queues[0], &size));) {
        receive_frame(buffer, size);
        offer(buffer);
    }
    while (frames_in_flight && virtq_take(&device->queues[1], &size)) {
        frames_in_flight--;
        frames_sent++;
        wake_all(&progress, 0);
    }
    if (!frames_in_flight)
        send_area_used = 0;
}

void link_run(void)
{
    if (!device)
        start();
    for (;;) {
        collect();
        if (restart())
            tcp_link_output();
        if (!must_notify)
            return;
        must_notify = false;
        virtq_notify(&device->queues[1]);
    }
}

void link_expect_calls(void)
{
    if (expects_calls || !link_exists())
        return;
    expects_calls = true;
    link_run();
}

bool net_has_unsent(void)
{
    return device && (frames_in_flight || tcp_link_has_unsent());
}

void net_drain(void)
{
    if (!device)
        return;
    tcp_link_finish_all();
    link_run();
    u64 seen = 0, deadline = deadline_after(DRAIN_PATIENCE);
    while (net_has_unsent() && time_until(deadline)) {
        wait_on(&progress, deadline);
        if (seen != frames_sent)
            deadline = deadline_after(DRAIN_PATIENCE);
        seen = frames_sent;
    }
    if (net_has_unsent())
        note("a server stopped reading, so some of what the program sent was not delivered");
}

void net_reset_connections(void)
{
    tcp_link_reset_all();
    restart_sent = restart_answered = false;
}
