#include "vmm/checkpoint/snapshot.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "guest/abi/machine.h"
#include "vmm/cpus.h"
#include "vmm/run.h"

_Static_assert(BUS_DEVICES_MAX <= MACHINE_DEVICES_MAX, "the resume page describes every device");

size_t snapshot_size(const struct machine *machine, uint64_t started)
{
    return (size_t)__builtin_popcountll(started) * sizeof(struct cpu_snapshot) +
           machine->bus.device_count * sizeof(struct device_snapshot);
}

struct snapshot *snapshot_new(const struct machine *machine, uint64_t started)
{
    size_t size = offsetof(struct snapshot, first) + snapshot_size(machine, started);
    struct snapshot *snapshot = xcalloc(1, size);
    snapshot->started = started;
    return snapshot;
}

static struct cpu_snapshot *find_cpu(struct snapshot *snapshot, size_t device_count,
                                     unsigned number)
{
    if (number == 0)
        return &snapshot->first;

    struct cpu_snapshot *others = (struct cpu_snapshot *)&snapshot->devices[device_count];
    uint64_t others_before = snapshot->started & (CPU_BIT(number) - 1) & ~FIRST_CPU;
    return &others[__builtin_popcountll(others_before)];
}

static void save_device(const struct virtio *device, struct device_snapshot *saved)
{
    saved->registers = device->registers;
    saved->generation = device->generation;
    for (size_t queue = 0; queue < VIRTIO_QUEUES_MAX; queue++)
        saved->finished[queue] = device->queues[queue].finished;
}

struct snapshot *snapshot_take(struct machine *machine, struct error *error)
{
    machine_quiesce(machine);

    const struct bus *bus = &machine->bus;
    struct snapshot *snapshot = snapshot_new(machine, bus->started);
    FOR_EACH_CPU (number, bus->started) {
        struct cpu_snapshot *saved = find_cpu(snapshot, bus->device_count, number);
        saved->waiting = (bus->asleep & CPU_BIT(number)) != 0;
        saved->unmasked = bus->timers[number].unmasked;
        if (!cpu_get_state(&machine->cpus[number].vcpu, &saved->state, error)) {
            free(snapshot);
            return NULL;
        }
    }

    for (size_t i = 0; i < bus->device_count; i++)
        save_device(bus->devices[i], &snapshot->devices[i]);
    return snapshot;
}

/* A saved layout goes through virtq_start, and so through the checks that a driver's does. */
static void restore_device(struct virtio *device, const struct device_snapshot *saved)
{
    device->registers = saved->registers;
    device->generation = saved->generation;
    for (unsigned queue = 0; queue < device->kind->queue_count; queue++)
        virtio_restart_queue(device, queue, saved->finished[queue]);
}

static bool restore_cpu(struct machine *machine, unsigned number, const struct cpu_snapshot *saved,
                        struct error *error)
{
    if (!cpus_make(machine, number, error))
        return false;

    /* The alarm is not kept: the news wakes the guest, which then sets it again. */
    struct bus *bus = &machine->bus;
    bus->timers[number] = (struct timer){.deadline = TIMER_NEVER, .unmasked = saved->unmasked};
    if (saved->waiting)
        bus->asleep |= CPU_BIT(number);
    return cpu_set_state(&machine->cpus[number].vcpu, &saved->state, error);
}

bool snapshot_restore(struct machine *machine, struct snapshot *snapshot, struct error *error)
{
    struct bus *bus = &machine->bus;
    for (size_t i = 0; i < bus->device_count; i++)
        restore_device(bus->devices[i], &snapshot->devices[i]);
    machine->news = RESUME_RESTORED | RESUME_WORLD_CHANGED;

    /* A vCPU that was started later is left parked, and one that is made here parks at once. */
    bus->started = snapshot->started;
    bus->asleep = 0;
    machine->stopped = true;
    FOR_EACH_CPU (number, bus->started)
        if (!restore_cpu(machine, number, find_cpu(snapshot, bus->device_count, number), error))
            return false;
    return true;
}

void snapshot_announce(struct machine *machine)
{
    if (!machine->news)
        return;

    struct bus *bus = &machine->bus;
    cpus_stop(machine);
    bus_serve_all(bus);

    /* The disks and the terminal may not have the sizes that the guest last saw. */
    struct machine_resume *page = machine_resume_page(machine);
    for (size_t i = 0; i < bus->device_count; i++) {
        page->devices[i].sectors = bus->devices[i]->size / BLK_SECTOR;
        virtio_announce_config(bus->devices[i]);
    }
    page->counter_khz = machine->cpus[0].vcpu.counter_khz;
    page->uptime_ns = bus_uptime(bus);
    page->wall_ns = clock_ns(CLOCK_REALTIME);

    /* Without this, every guest restored from one state would draw the same random numbers. */
    random_fill(page->seed, sizeof page->seed);

    page->news |= machine->news;
    machine->news = 0;

    /* Each vCPU takes its interrupt, and so looks at the page, before it does anything else. */
    bus_raise(bus, bus->started);
}
