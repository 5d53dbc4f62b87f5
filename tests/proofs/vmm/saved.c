/*
 * A checkpoint's file, of any content and size. To load it is to parse it.
 *
 * Unwind: copy.0:3 ram_in_use.0:3
 */
#include "tests/proofs/models/buffer.h"
#include "tests/proofs/models/monitor.h"

#include "vmm/checkpoint/saved.c"

#define SNAPSHOT_SIZE 8192

static uint64_t file_size;

/* Only the header's bytes are looked at by this module. */
bool pread_exactly(int fd, void *bytes, size_t size, uint64_t offset)
{
    REQUIRE(is_writable(bytes, size) && offset < COUNT_MAX);
    return any_bool();
}

struct stat file_status(int fd)
{
    return (struct stat){.st_size = fd < 0 ? 0 : (off_t)file_size};
}

bool bytes_are_zeros(const void *bytes, size_t size)
{
    static unsigned zeros_left = 1;
    REQUIRE(is_readable(bytes, size));
    return zeros_left && zeros_left-- && any_bool();
}

void *vm_map_private(int fd, uint64_t offset, uint64_t size)
{
    CLAIM(offset + size <= file_size, "only what the file has is mapped");
    return any_bool() ? MAP_FAILED : any_bytes(size);
}

void *mremap(void *from, size_t old_size, size_t size, int flags, ...)
{
    CLAIM(size <= machine.bus.ram.size, "the file replaces nothing but RAM");
    return any_bool() ? machine.bus.ram.host : NULL;
}

size_t snapshot_size(const struct machine *of, uint64_t started)
{
    return SNAPSHOT_SIZE;
}

struct snapshot *snapshot_new(const struct machine *of, uint64_t started)
{
    struct snapshot *snapshot = any_bytes(offsetof(struct snapshot, first) + SNAPSHOT_SIZE);
    return snapshot;
}

struct snapshot *snapshot_take(struct machine *of, struct error *set)
{
    return any_bool() ? snapshot_new(of, FIRST_CPU) : NULL;
}

bool snapshot_restore(struct machine *into, struct snapshot *snapshot, struct error *set)
{
    CLAIM(has_resume_page, "the guest has a page for its news");
    return any_bool();
}

uint64_t machine_hand_over(struct machine *handed, uint64_t address)
{
    return address;
}

void free(void *memory)
{
}

size_t strlen(const char *text)
{
    return __CPROVER_OBJECT_SIZE(text) - 1;
}

void *memcpy(void *to, const void *from, size_t size)
{
    CLAIM(size <= sizeof((struct machine_resume *)0)->ca, "a CA fits its place");
    REQUIRE(is_readable(from, size) && is_writable(to, size));
    return to;
}

static void set_up(void)
{
    make_any_machine();
    machine.bus.ram.host = guest_bytes(machine.bus.ram.size);
    machine.tree.ca = any_bytes(1 + (size_t)ANY(uint16_t));
    grant_file.fd = ANY(int);
    scratch_file.fd = ANY(int);
    file_size = any_up_to((1ULL << 50) - 1);
    ASSUME(grant_device.size < 1ULL << 50 && scratch_device.size < 1ULL << 50);
}

bool contract_copy(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size,
                   struct error *set)
{
    REQUIRE(from_offset < COUNT_MAX && to_offset < COUNT_MAX && size < 1ULL << 50);
    return any_bool();
}

bool contract_check_cpus(struct bus *bus, struct header *header, struct error *set)
{
    return any_bool();
}

/*
 * No size in the header leads outside RAM, the file or a buffer, or makes an offset overflow.
 *
 * Contract: copy check_cpus
 * Without: `if (header->ram_size > header->memory || header->ram_size % RAM_PAGE != 0)`
 * Without: `if (cursor->offset > (uint64_t)file_status(cursor->fd).st_size)`
 * Without: `if (header->spill_sizes[i] > spill_max)`
 */
void prove_load(void)
{
    set_up();
    uint64_t memory_limit = machine.bus.ram.size;
    struct monitor_checkpoints checkpoints = ANY(struct monitor_checkpoints);
    struct buffer output[OUTPUTS] = {0};

    if (!saved_load(&machine, &checkpoints, any_bool() ? output : NULL, &error))
        return;

    CLAIM(machine.bus.ram.size <= memory_limit, "the guest has no more memory than its limit");
    CLAIM(MAX(output[0].size, output[1].size) <= CONSOLE_TRANSCRIPT_MAX, "its output is bounded");
}

/*
 * A file names only vCPUs that the task may have, of all 64.
 *
 * Mutant: `64 - (uint64_t)__builtin_clzll(header->started) > bus->cpu_count` -> `0`
 */
void prove_cpus(void)
{
    struct header header = ANY(struct header);
    struct bus *bus = &machine.bus;
    uint64_t limit = any_between(1, 64);
    bus->cpu_count = limit;

    if (!check_cpus(bus, &header, &error))
        return;

    CLAIM(bus->cpu_count >= 1 && bus->cpu_count <= limit, "their number keeps to the limit");
    CLAIM(header.started & FIRST_CPU && header.started >> (bus->cpu_count - 1) <= 1,
          "the first is among them, and none is beyond that number");
}

/*
 * Saving reads only RAM and the buffers. At most one page at the end of RAM is zeros here.
 *
 * Contract: copy
 * Mutant: `bytes_are_zeros(ram + size - RAM_PAGE,` -> `bytes_are_zeros(ram + size,`
 */
void prove_save(void)
{
    set_up();
    uint64_t pages = machine.bus.ram.size / RAM_PAGE;
    machine.vm.attached = any_up_to(pages) * RAM_PAGE;
    machine.origin_size = any_up_to(pages) * RAM_PAGE;
    machine.written.end = any_up_to(pages);
    struct buffer output[] = {any_buffer(CONSOLE_TRANSCRIPT_MAX),
                              any_buffer(CONSOLE_TRANSCRIPT_MAX)};

    if (saved_write(&machine, ANY(int), any_bool() ? output : NULL, &error))
        PROBE("it is saved");
}

/*
 * Copying a disk of up to two pieces ends, and stays within its buffer.
 *
 * Mutant: `MIN(size - at, sizeof bytes)` -> `size - at`
 */
void prove_copy(void)
{
    uint64_t from = any_up_to(COUNT_MAX / 2 - 1), to = any_up_to(COUNT_MAX / 2 - 1);

    if (copy(ANY(int), from, ANY(int), to, any_up_to(2 * COPY_SIZE), &error))
        PROBE("it is copied");
}
