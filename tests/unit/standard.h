/* A driver that follows virtio 1.2 step by step, for the device on the bus of driver.h. */
#pragma once

#include <linux/virtio_config.h>

#include "tests/unit/driver.h"

#define STANDARD_RINGS (MACHINE_RAM_BASE + MIB / 2) /* clear of those that were handed over */
#define STANDARD_SIZE  16

#define FEATURE(name) VIRTIO_FEATURE(VIRTIO_##name)

uint64_t standard_offered_features(void);

/* Steps 1 to 6 of 3.1.1. Returns whether the device has agreed. */
bool standard_negotiate(uint64_t features);

/* 4.2.3.2. The second clears rings from `address` on for it. */
void standard_enable_queue(unsigned queue, const struct virtq_layout *layout);
void standard_set_up_queue(unsigned queue, uint16_t size, uint64_t address);

void standard_add_status(uint32_t status);

/* All of 3.1.1, with VERSION_1 besides these features, and queues of STANDARD_SIZE. */
void standard_initialize(uint64_t features);

uint64_t standard_read_config(uint64_t offset, uint32_t width);

/* Writes a driver's value to QueueReady, and checks that it reads back. */
void standard_set_ready(unsigned queue, uint32_t ready);

/*
 * A buffer that has no two descriptors side by side in RAM. Each part is cut into descriptors at
 * `cuts`, which are offsets in the two parts together, rise, and end with 0.
 */
struct scattered {
    const void *readable;
    uint32_t readable_size, writable_size;
    uint32_t cuts[4];
};

/* Offers it as the queue's descriptors from 0 on. Its writable bytes start as STANDARD_UNWRITTEN.
 */
#define STANDARD_UNWRITTEN 0xa5
void standard_offer(unsigned queue, const struct scattered *buffer);

/*
 * Copies out the writable part of the buffer that was offered last, which has to be used, and
 * returns its used length. It checks that the device wrote no readable byte and none in between.
 */
uint32_t standard_collect(unsigned queue, const struct scattered *buffer, void *writable);
