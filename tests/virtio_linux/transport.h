/* Joins Linux's queues to the device on the bus of tests/unit/driver.h, through its registers. */
#pragma once

#include <check.h>

#include "tests/unit/driver.h"
#include "tests/virtio_linux/ring.h"

/* Unlike ck_assert, it costs nothing while it holds. */
#define EXPECT(condition) ((condition) ? (void)0 : ck_abort_msg("not so: %s", #condition))

/* A buffer's bytes, in pieces that lie apart, all within one slot of the guest's RAM. */
#define SLOT_SIZE  3072UL
#define SLOT_COUNT 1100UL /* for each queue: more than can be in flight */

struct buffer_in_ram {
    struct linux_piece pieces[VIRTQ_SIZE_MAX];
    unsigned count;
    uint64_t next_address;
};

extern struct linux_queue *queues[VIRTIO_QUEUES_MAX];

/* Attaches the device, and sets it up with every feature that Linux takes and queues of that size.
 */
void transport_start(struct virtio *device, unsigned size);

/* Stops a queue as Linux's MMIO transport does. Returns how many buffers were still in flight. */
unsigned transport_stop_queue(unsigned index);
void transport_start_queue(unsigned index, unsigned size);

/* Serves what a poll finds ready. It may run on another thread than the driver. */
void transport_poll(void);

/* Acknowledges the device's events. Returns whether one called the driver back for that queue. */
bool transport_interrupt(unsigned index);

/* From 0 to below `limit`, in a sequence that is the same in every run. */
uint32_t random_below(uint32_t limit);

void buffer_begin(struct buffer_in_ram *buffer, unsigned queue, uint64_t number);

/* Appends the bytes, or room if they are NULL, as from 1 to `most` pieces. Returns how many. */
unsigned buffer_add(struct buffer_in_ram *buffer, const void *bytes, uint32_t size, unsigned most);

/* Copies out the first `size` bytes from the piece `first` on. */
void buffer_read(const struct buffer_in_ram *buffer, unsigned first, void *bytes, uint32_t size);
