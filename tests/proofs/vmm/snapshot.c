/* The vCPUs and devices of a checkpoint. What is restored may hold any bytes. */
#include "tests/proofs/models/clock.h"
#include "tests/proofs/models/monitor.h"

#include "vmm/checkpoint/snapshot.c"

/* CBMC is far quicker with objects whose type it knows. These are the two sizes of a snapshot. */
struct for_one_cpu {
    uint64_t started;
    struct cpu_snapshot first;
    struct device_snapshot devices[BUS_DEVICES_MAX];
};

struct for_two_cpus {
    struct for_one_cpu start;
    struct cpu_snapshot second;
};

static uint64_t cpus_started;

void *xcalloc(size_t count, size_t size)
{
    if (cpus_started == FIRST_CPU) {
        REQUIRE(count * size == sizeof(struct for_one_cpu));
        return any_bytes(sizeof(struct for_one_cpu));
    }
    REQUIRE(count * size == sizeof(struct for_two_cpus));
    return any_bytes(sizeof(struct for_two_cpus));
}

void free(void *memory)
{
}

void machine_quiesce(struct machine *quiet)
{
    machine.bus.started = cpus_started;
}

static void set_up(uint64_t started)
{
    make_any_machine();
    ASSUME(has_resume_page);
    machine.bus.cpu_count = 2;
    cpus_started = started;
}

/*
 * Taking a snapshot of two vCPUs writes only within it.
 *
 * Mutant: `(CPU_BIT(number) - 1) & ~FIRST_CPU` -> `(CPU_BIT(number) - 1)`
 */
void prove_take(void)
{
    set_up(BOTH_CPUS);

    if (snapshot_take(&machine, &error))
        PROBE("it is taken");
}

/*
 * Restoring any bytes leaves a sound machine, and the news goes only into its own page of RAM.
 *
 * Mutant: `restore_device: queue < device->kind->queue_count` -> `queue < VIRTIO_QUEUES_MAX`
 */
void prove_restore(void)
{
    set_up(FIRST_CPU);

    if (!snapshot_restore(&machine, snapshot_new(&machine, FIRST_CPU), &error))
        return;
    snapshot_announce(&machine);

    CLAIM(machine_is_sound() && !machine.news, "the machine is sound, and has been told");
}
