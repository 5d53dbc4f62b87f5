#include "vmm/scratch.h"

#include <assert.h>

#include "base/channel.h"
#include "guest/abi/machine.h"
#include "vmm/disk.h"
#include "vmm/protocol.h"

void scratch_add(struct scratch *scratch, struct bus *bus, uint64_t size)
{
    struct virtio *device = disk_new_file(MACHINE_ROLE_SCRATCH, -1, size, true);
    *scratch = (struct scratch){.device = device, .overflow_fd = -1};

    /* A disk of no sectors refuses every request, and so never needs a file. */
    virtio_hold(device, 0, HELD_FOR_FILE, size > 0);

    assert(bus->device_count < BUS_DEVICES_MAX);
    bus->devices[bus->device_count++] = device;
}

static bool lacks_file(const struct scratch *scratch)
{
    return scratch->device && scratch->device->held[0] & HELD_FOR_FILE;
}

bool scratch_is_awaited(struct scratch *scratch)
{
    if (!lacks_file(scratch))
        return false;
    if (!virtq_has_chain(&scratch->device->queues[0]))
        return false;

    if (!scratch->was_asked_for)
        channel_send(FD_CHANNEL, MESSAGE_NEEDS_SCRATCH, NULL, 0);
    scratch->was_asked_for = true;
    return true;
}

void scratch_attach(struct scratch *scratch, const int *fds, size_t count)
{
    if (!lacks_file(scratch))
        return;

    struct virtio *device = scratch->device;
    if (count > SCRATCH_DISK_FILE) {
        disk_writable_file(device)->fd = fds[SCRATCH_DISK_FILE];
    } else {
        device->size = 0;
        virtio_announce_config(device);
    }
    if (count > SCRATCH_OVERFLOW_FILE)
        scratch->overflow_fd = fds[SCRATCH_OVERFLOW_FILE];

    virtio_hold(device, 0, HELD_FOR_FILE, false);
    virtio_serve(device, 0);
}
