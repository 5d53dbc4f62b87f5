/* Built with tools/virtio's headers, under which a pointer is its own physical address. */
#include "tests/virtio_linux/ring.h"

#include <linux/virtio.h>
#include <linux/virtio_config.h>
#include <linux/virtio_ring.h>

#define PIECES_MAX 1024

/* As Linux's MMIO transport has it. */
#define RING_ALIGNMENT 4096

/* tools/virtio leaves these to its programs. */
void *__kmalloc_fake, *__kfree_ignore_start, *__kfree_ignore_end;
bool virtqueue_is_broken(struct virtqueue *ring);

struct linux_queue {
    struct virtio_device device;
    struct virtqueue *ring;
    void (*notify)(unsigned index);
    bool called_back;
};

uint64_t linux_filter_features(uint64_t offered)
{
    struct virtio_device device = {.features = offered};
    vring_transport_features(&device);
    return device.features;
}

static struct linux_queue *queue_of(struct virtqueue *ring)
{
    return container_of(ring->vdev, struct linux_queue, device);
}

static bool on_notify(struct virtqueue *ring)
{
    queue_of(ring)->notify(ring->index);
    return true;
}

static void on_used(struct virtqueue *ring)
{
    queue_of(ring)->called_back = true;
}

struct linux_queue *linux_queue_new(unsigned index, unsigned size, uint64_t features, void *memory,
                                    void (*notify)(unsigned index), struct linux_layout *layout)
{
    struct linux_queue *queue = calloc(1, sizeof *queue);
    queue->notify = notify;
    queue->device.features = features;
    INIT_LIST_HEAD(&queue->device.vqs);
    spin_lock_init(&queue->device.vqs_list_lock);

    memset(memory, 0, vring_size(size, RING_ALIGNMENT));
    queue->ring = vring_new_virtqueue(index, size, RING_ALIGNMENT, &queue->device, true, false,
                                      memory, on_notify, on_used, "queue");
    assert(queue->ring);

    struct vring rings;
    vring_init(&rings, size, memory, RING_ALIGNMENT);
    *layout = (struct linux_layout){0, (char *)rings.avail - (char *)memory,
                                    (char *)rings.used - (char *)memory};
    return queue;
}

void linux_queue_free(struct linux_queue *queue)
{
    vring_del_virtqueue(queue->ring);
    free(queue);
}

static void make_list(struct scatterlist *list, const struct linux_piece *pieces, unsigned count)
{
    sg_init_table(list, count);
    for (unsigned i = 0; i < count; i++)
        sg_set_buf(&list[i], phys_to_virt(pieces[i].address), pieces[i].size);
}

bool linux_queue_add(struct linux_queue *queue, const struct linux_piece *pieces, unsigned readable,
                     unsigned writable, void *token)
{
    static struct scatterlist entries[PIECES_MAX];
    struct scatterlist *lists[] = {entries, entries + readable};
    assert(readable + writable <= PIECES_MAX);
    if (readable > 0)
        make_list(lists[0], pieces, readable);
    if (writable > 0)
        make_list(lists[1], pieces + readable, writable);

    int result = virtqueue_add_sgs(queue->ring, lists, readable > 0, writable > 0, token, 0);
    assert(result == 0 || result == -ENOSPC);
    return result == 0;
}

void linux_queue_kick(struct linux_queue *queue)
{
    virtqueue_kick(queue->ring);
}

void *linux_queue_take(struct linux_queue *queue, unsigned *length)
{
    return virtqueue_get_buf(queue->ring, length);
}

bool linux_queue_interrupt(struct linux_queue *queue)
{
    queue->called_back = false;
    vring_interrupt(0, queue->ring);
    return queue->called_back;
}

void linux_queue_want_interrupts(struct linux_queue *queue, bool wanted)
{
    if (wanted)
        virtqueue_enable_cb(queue->ring);
    else
        virtqueue_disable_cb(queue->ring);
}

void *linux_queue_take_unused(struct linux_queue *queue)
{
    return virtqueue_detach_unused_buf(queue->ring);
}

bool linux_queue_is_broken(struct linux_queue *queue)
{
    return virtqueue_is_broken(queue->ring);
}
