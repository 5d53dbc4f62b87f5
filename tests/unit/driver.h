/* A stand-in for a guest's virtio driver: one device on a bus, with RAM that ASan watches. */
#pragma once

#include <linux/virtio_mmio.h>
#include <linux/virtio_ring.h>

#include "devices/bus.h"
#include "guest/abi/machine.h"

#define DRIVER_RAM  (8 * MIB)
#define DRIVER_DATA (MACHINE_RAM_BASE + MIB) /* clear of the rings */
#define DRIVER_END  (MACHINE_RAM_BASE + DRIVER_RAM)

#define NEXT  VRING_DESC_F_NEXT
#define WRITE VRING_DESC_F_WRITE

extern struct bus driver_bus;

void driver_attach(struct virtio *device);

void *driver_at(uint64_t address);
struct vring driver_ring(unsigned queue);

uint32_t driver_read(uint64_t offset);
void driver_write(uint64_t offset, uint32_t value);

/* A descriptor whose `next` is index + 1. */
void driver_describe(unsigned queue, uint16_t index, uint64_t address, uint32_t size, int flags);
/* Puts `head` in the available ring, and notifies the device. */
void driver_offer(unsigned queue, uint16_t head);
/* Serves what a poll finds ready, as the run loop does. */
bool driver_poll(void);

void driver_expect_running(void);
void driver_expect_end(enum outcome_kind kind, const char *reason);
