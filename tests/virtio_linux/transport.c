#include "tests/virtio_linux/transport.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/standard.h"

#define RINGS_ROOM (64 * KIB)

_Static_assert(DRIVER_DATA + VIRTIO_QUEUES_MAX * SLOT_COUNT * SLOT_SIZE <= DRIVER_END, "they fit");

struct linux_queue *queues[VIRTIO_QUEUES_MAX];
static uint64_t features;

/* As in the monitor, one thread at a time is in a device. Nothing locks the rings. */
static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;

static void notify(unsigned index)
{
    pthread_mutex_lock(&device_lock);
    driver_write(VIRTIO_MMIO_QUEUE_NOTIFY, index);
    EXPECT(driver_bus.outcome.kind == OUTCOME_RUNNING);
    pthread_mutex_unlock(&device_lock);
}

void transport_poll(void)
{
    pthread_mutex_lock(&device_lock);
    driver_poll();
    EXPECT(driver_bus.outcome.kind == OUTCOME_RUNNING);
    pthread_mutex_unlock(&device_lock);
}

void transport_start_queue(unsigned index, unsigned size)
{
    /* Linux aligns the used ring by its pointer. */
    uintptr_t start = (uintptr_t)driver_at(STANDARD_RINGS + index * RINGS_ROOM);
    uint64_t address = STANDARD_RINGS + index * RINGS_ROOM + ROUND_UP(start, RAM_PAGE) - start;

    struct linux_layout at;
    queues[index] = linux_queue_new(index, size, features, driver_at(address), notify, &at);
    standard_enable_queue(index, &(struct virtq_layout){size, address + at.descriptors,
                                                        address + at.available, address + at.used});
}

void transport_start(struct virtio *device, unsigned size)
{
    driver_attach(device);
    features = linux_filter_features(standard_offered_features());
    ck_assert(standard_negotiate(features));

    for (unsigned index = 0; index < device->kind->queue_count; index++)
        transport_start_queue(index, size);
    standard_add_status(VIRTIO_CONFIG_S_DRIVER_OK);
    driver_expect_running();
}

unsigned transport_stop_queue(unsigned index)
{
    standard_set_ready(index, 0);
    driver_expect_running();
    ck_assert(!linux_queue_is_broken(queues[index]));

    unsigned unused = 0;
    while (linux_queue_take_unused(queues[index]))
        unused++;
    linux_queue_free(queues[index]);
    return unused;
}

bool transport_interrupt(unsigned index)
{
    uint32_t events = driver_read(VIRTIO_MMIO_INTERRUPT_STATUS);
    driver_write(VIRTIO_MMIO_INTERRUPT_ACK, events);
    if (!(events & VIRTIO_MMIO_INT_VRING))
        return false;
    return linux_queue_interrupt(queues[index]);
}

uint32_t random_below(uint32_t limit)
{
    static unsigned short state[3] = {1, 2, 3};
    return (uint32_t)(nrand48(state) >> 4) % limit;
}

void buffer_begin(struct buffer_in_ram *buffer, unsigned queue, uint64_t number)
{
    buffer->count = 0;
    buffer->next_address = DRIVER_DATA + (queue * SLOT_COUNT + number % SLOT_COUNT) * SLOT_SIZE;
}

unsigned buffer_add(struct buffer_in_ram *buffer, const void *bytes, uint32_t size, unsigned most)
{
    unsigned count = 1 + random_below(MIN(most, size));
    uint32_t done = 0;
    for (unsigned later = count; later-- > 0;) {
        uint32_t left = size - done;
        uint32_t part = later == 0 ? left : 1 + random_below(MAX(1U, (left - later) / (later + 1)));
        if (bytes)
            memcpy(driver_at(buffer->next_address), (const char *)bytes + done, part);

        /* Some pieces follow on from the one before, and some do not. */
        buffer->pieces[buffer->count++] = (struct linux_piece){buffer->next_address, part};
        buffer->next_address += part + random_below(2);
        done += part;
    }
    return count;
}

void buffer_read(const struct buffer_in_ram *buffer, unsigned first, void *bytes, uint32_t size)
{
    uint32_t done = 0;
    for (unsigned i = first; done < size; i++) {
        EXPECT(i < buffer->count);
        uint32_t part = MIN(buffer->pieces[i].size, size - done);
        memcpy((char *)bytes + done, driver_at(buffer->pieces[i].address), part);
        done += part;
    }
}
