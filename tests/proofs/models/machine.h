/*
 * A machine in any state: the four devices that every guest has, one of a grant's, the scratch
 * disk, and up to two vCPUs. machine_is_sound is what the monitor's modules rely on in each other.
 *
 * Bound: BUS_DEVICES_MAX = 6
 * Bound: MACHINE_CPUS_MAX = 2
 * Bound: VIRTQ_SIZE_MAX = 1
 * Unwind: 7
 * Slow: a whole machine takes CBMC a second or more
 */
#pragma once

#include "tests/proofs/models/outcome.h"
#include "tests/proofs/models/ram.h"
#include "vmm/machine.h"
#include "vmm/task.h"

#define BOTH_CPUS (FIRST_CPU | CPU_BIT(1))
#define RAM_MAX   (1ULL << 44)

static struct machine machine;
static struct error error;
static struct virtio stdio_device, stderr_device, notes_device, root_device, grant_device,
    scratch_device;
static bool has_resume_page;

static const struct virtio_kind any_console_kind = {.id = VIRTIO_ID_CONSOLE, .queue_count = 2};
static const struct virtio_kind any_notes_kind = {.id = VIRTIO_ID_CONSOLE, .queue_count = 2};
static const struct virtio_kind any_disk_kind = {.id = VIRTIO_ID_BLOCK, .queue_count = 1};
static const struct virtio_kind any_net_kind = {.id = VIRTIO_ID_NET, .queue_count = 2};

static inline bool machine_is_sound(void)
{
    const struct bus *bus = &machine.bus;
    uint64_t allowed = bus->cpu_count == 2 ? BOTH_CPUS : FIRST_CPU;
    return (bus->started & FIRST_CPU) && !(bus->started & ~allowed) &&
           !(bus->raised & ~BOTH_CPUS) && bus->outcome.kind < OUTCOME_KINDS &&
           (!machine.news || has_resume_page) && stdio_device.kind == &any_console_kind &&
           stderr_device.kind == &any_console_kind && notes_device.kind == &any_notes_kind;
}

/* What serving a device may do to the machine. */
static inline void let_guest_end(void)
{
    if (machine.bus.outcome.kind == OUTCOME_RUNNING)
        machine.bus.outcome.kind = (uint32_t)any_up_to(OUTCOME_KINDS - 1);
}

/* What may happen while a thread is in the guest or asleep, and other threads have the lock. */
static inline void let_guest_act(void)
{
    struct bus *bus = &machine.bus;
    let_guest_end();
    bus->outcome.exits = any_up_to(COUNT_MAX);
    bus->started |= bus->cpu_count == 2 && any_bool() ? BOTH_CPUS : FIRST_CPU;
    bus->raised = any_up_to(BOTH_CPUS);
    bus->asleep = any_up_to(BOTH_CPUS);
    bus->wrote_timer = any_up_to(BOTH_CPUS);
    bus->timers[0] = ANY(struct timer);
    bus->timers[1] = ANY(struct timer);
    machine.made |= bus->started;
    machine.parked = any_up_to(BOTH_CPUS) & machine.made & ~FIRST_CPU;
}

/* A loop that waits for the guest has no end of its own. It is followed for so many turns. */
static unsigned turns_left = 2;

static inline void take_a_turn(void)
{
    ASSUME(turns_left > 0);
    turns_left--;
    let_guest_act();
}

static inline struct virtio *set_device(struct virtio *device, const struct virtio_kind *kind,
                                        const char *role)
{
    device->kind = kind;
    device->role = role;
    device->size = any_up_to(COUNT_MAX - 1);
    device->notified = any_bool();
    for (unsigned queue = 0; queue < VIRTIO_QUEUES_MAX; queue++) {
        device->fds[queue] = ANY(int);
        device->held[queue] = ANY(unsigned);
    }
    return device;
}

static inline void make_any_devices(struct bus *bus)
{
    bus->devices[DEVICE_STDIO] = set_device(&stdio_device, &any_console_kind, MACHINE_ROLE_STDIO);
    bus->devices[DEVICE_STDERR] =
        set_device(&stderr_device, &any_console_kind, MACHINE_ROLE_STDERR);
    bus->devices[DEVICE_NOTES] = set_device(&notes_device, &any_notes_kind, MACHINE_ROLE_NOTES);
    bus->devices[DEVICE_ROOT] = set_device(&root_device, &any_disk_kind, MACHINE_ROLE_ROOT);

    if (any_bool())
        set_device(&grant_device, &any_net_kind, MACHINE_ROLE_NET);
    else if (any_bool())
        set_device(&grant_device, &any_console_kind, MACHINE_ROLE_EXPORT);
    else
        set_device(&grant_device, &any_disk_kind, MACHINE_ROLE_SPILL);
    grant_device.path = grant_device.kind == &any_net_kind ? NULL : "/grant";
    bus->devices[DEVICE_FIRST_GRANT] = &grant_device;

    machine.scratch = (struct scratch){&scratch_device, ANY(int), any_bool()};
    bus->devices[5] = set_device(&scratch_device, &any_disk_kind, MACHINE_ROLE_SCRATCH);
    bus->device_count = BUS_DEVICES_MAX;
}

static inline void make_any_machine(void)
{
    struct bus *bus = &machine.bus;
    make_any_devices(bus);
    make_any_outcome(&bus->outcome);
    bus->ram.size = any_between(MONITOR_MEMORY_MIN / RAM_PAGE, RAM_MAX / RAM_PAGE - 1) * RAM_PAGE;
    bus->cpu_count = any_between(1, MACHINE_CPUS_MAX);
    bus->throttle.active = any_bool();
    bus->stops_early = any_bool();
    bus->powers_off_soon = any_bool();

    for (unsigned number = 0; number < MACHINE_CPUS_MAX; number++) {
        struct processor *cpu = &machine.cpus[number];
        cpu->machine = &machine;
        cpu->number = number;
        cpu->is_away = any_bool();
        cpu->host_alarm = ANY(uint64_t);
    }

    machine.poll_doublings = (unsigned)any_up_to(3);
    machine.turn_deadline = ANY(uint64_t);
    machine.crash_is_located = any_bool();
    machine.stopped = any_bool();
    machine.settling = any_bool();
    machine.shrunk = any_bool();
    machine.tree.trace = any_bool();
    machine.tree.terminal_input = any_bool();
    has_resume_page = any_bool();
    machine.news = has_resume_page ? ANY(uint32_t) : 0;
    let_guest_act();
}

/* Roles and paths are literals here, and to CBMC equal literals are one object. */
int strcmp(const char *a, const char *b)
{
    REQUIRE(is_readable(a, 1) && is_readable(b, 1));
    return a != b;
}
