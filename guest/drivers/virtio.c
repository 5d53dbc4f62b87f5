/* Split virtqueues (virtio 1.2 §2.7), and the console's simplest use. */
#include "guest/drivers/virtio.h"

#include <linux/virtio_mmio.h>

#include "guest/drivers/platform.h"
#include "guest/kernel/clock.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/lock.h"
#include "guest/lib/string.h"
#include "guest/mm/page.h"

struct list virtio_devices;

struct virtio_device *virtio_find(const char *role, const char *path)
{
    list_for_each (device, &virtio_devices, struct virtio_device, link)
        if (!strcmp(device->role, role) && (!path || (device->path && !strcmp(device->path, path))))
            return device;
    return NULL;
}

void virtio_service_all(void)
{
    list_for_each (device, &virtio_devices, struct virtio_device, link)
        if (device->service)
            device->service(device);
}

u32 virtio_read_config(const struct virtio_device *device, unsigned offset)
{
    return platform_read32(device->registers + VIRTIO_MMIO_CONFIG + offset);
}

/* Descriptors that were never used are not on the free list, which spares setting it up. */
static u16 take_descriptor(struct virtq *queue)
{
    bool list_is_empty = queue->free_count-- == queue->size - queue->fresh;
    if (list_is_empty)
        return queue->fresh++;
    u16 index = queue->free_head;
    queue->free_head = queue->descriptors[index].next;
    return index;
}

void virtq_add(struct virtq *queue, const struct segment *segments, size_t count, void *cookie)
{
    assert(count && count <= queue->free_count);
    u16 head = take_descriptor(queue);
    for (u16 index = head; count--; segments++) {
        u16 next = count ? take_descriptor(queue) : 0;
        queue->descriptors[index] = (struct vring_desc){
            .addr = physical_address(segments->bytes),
            .len = (u32)segments->size,
            .flags = (u16)((count ? VRING_DESC_F_NEXT : 0) |
                           (segments->device_writes ? VRING_DESC_F_WRITE : 0)),
            .next = next,
        };
        index = next;
    }
    queue->cookies[head] = cookie;
    u16 published = queue->available->idx;
    queue->available->ring[published % queue->size] = head;
    __atomic_store_n(&queue->available->idx, (u16)(published + 1), __ATOMIC_RELEASE);
}

void virtq_notify(struct virtq *queue)
{
    platform_write32(queue->device->registers + VIRTIO_MMIO_QUEUE_NOTIFY, queue->index);
    /* The interrupt starts masked, which would hide this buffer from a program that never sleeps.
     */
    static bool listening;
    if (!listening && queue->device->service && queue->used->idx != queue->available->idx) {
        listening = true;
        interrupt_pending = true;
    }
}

static bool has_used_buffer(const void *subject)
{
    const struct virtq *queue = subject;
    return __atomic_load_n(&queue->used->idx, __ATOMIC_ACQUIRE) != queue->next_used;
}

void *virtq_take(struct virtq *queue, u32 *written)
{
    if (!has_used_buffer(queue))
        return NULL;
    const struct vring_used_elem *used = &queue->used->ring[queue->next_used++ % queue->size];
    u16 head = (u16)used->id, last = head;
    for (queue->free_count++; queue->descriptors[last].flags & VRING_DESC_F_NEXT;
         queue->free_count++)
        last = queue->descriptors[last].next;
    queue->descriptors[last].next = queue->free_head;
    queue->free_head = head;
    if (written)
        *written = used->len;
    return queue->cookies[head];
}

void console_write(struct virtio_device *console, const void *bytes, size_t size)
{
    struct virtq *queue = &console->queues[1];
    if (!size)
        return;
    virtq_add(queue, &(struct segment){.bytes = (void *)bytes, .size = size}, 1, queue);
    virtq_notify(queue);
    lock_await(has_used_buffer, queue);
    virtq_take(queue, NULL);
}
