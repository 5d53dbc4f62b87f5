/*
 * RAM as KVM is told of it.
 *
 * Unwind: 5
 */
#include "tests/proofs/models/error.h"
#include "tests/proofs/models/kvm.h"

#include "vmm/vm.c"

/* Where RAM is mapped, as a number. */
#define HOST ((uintptr_t)ram.host)

static struct vm vm;
static struct ram ram;
static struct error error;

static uint64_t slot_start(uint32_t slot)
{
    if (slot == 0)
        return 0;
    if (!vm.starts_small)
        return (uint64_t)MACHINE_RAM_EAGER << (slot - 1);
    return slot == 1 ? MACHINE_RAM_SMALL : (uint64_t)MACHINE_RAM_EAGER << (slot - 2);
}

static void see_request(unsigned long request, void *argument)
{
    if (request == KVM_SET_USER_MEMORY_REGION) {
        const struct kvm_userspace_memory_region *slot = argument;
        uint64_t offset = slot->userspace_addr - HOST;
        CLAIM(offset + slot->memory_size <= ram.size, "the guest is given no memory but its RAM");
    }

    /* KVM writes a bit for each page of the slot, in whole words. */
    if (request == KVM_GET_DIRTY_LOG) {
        const struct kvm_dirty_log *log = argument;
        uint64_t pages = slot_size(&vm, &ram, slot_start(log->slot)) / RAM_PAGE;
        CLAIM(is_writable(log->dirty_bitmap, (pages + 63) / 64 * 8), "its log has room");
        if (pages <= 2)
            *(uint64_t *)log->dirty_bitmap = any_up_to((1ULL << pages) - 1);
    }
}

/* RAM has up to four slots, of which any number are attached. */
static void make_any_vm(uint64_t size_max)
{
    ram.size = any_between(1, size_max / RAM_PAGE) * RAM_PAGE;
    vm.starts_small = any_bool();
    vm.slot_count = any_up_to(4);
    ASSUME(vm.slot_count == 0 || slot_start(vm.slot_count - 1) < ram.size);
    vm.attached = MIN(slot_start(vm.slot_count), ram.size);
    vm.logged = ANY(uint64_t);
    vm.logs_writes = any_bool();
}

/*
 * Whatever address the guest touches, and whatever a checkpoint says was attached.
 *
 * Mutant: `MIN(end, ram->size) - offset` -> `end - offset`
 * Slow: it adds up sizes
 */
void prove_slots(void)
{
    make_any_vm(4ULL * MACHINE_RAM_EAGER);

    if (any_bool())
        vm_attach_ram(&vm, &ram, ANY(uint64_t), &error);
    else if (any_bool())
        vm_set_log(&vm, &ram, any_bool(), &error);
    else
        vm_forget_mappings(&vm, &ram, &error);

    CLAIM(vm.attached == MIN(slot_start(vm.slot_count), ram.size), "whole slots are attached");
}

void page_set_add(struct page_set *set, uint64_t page)
{
    CLAIM(page < ram.size / RAM_PAGE, "only pages of RAM are noted");
}

void *xcalloc(size_t count, size_t size)
{
    return __CPROVER_allocate(count * sizeof(uint64_t), true);
}

void free(void *memory)
{
}

/*
 * KVM's log of written pages fits the room that it is given, for up to four slots.
 *
 * Mutant: `bits + offset / RAM_PAGE / PAGES_PER_WORD` -> `bits + offset / RAM_PAGE`
 */
void prove_log(void)
{
    make_any_vm(4ULL * MACHINE_RAM_EAGER);
    size_t words = (vm.attached / RAM_PAGE + PAGES_PER_WORD - 1) / PAGES_PER_WORD;

    read_dirty_log(&vm, &ram, any_bytes(words * sizeof(uint64_t)), &error);

    PROBE("it returns");
}

/*
 * Collecting ends, whichever of up to two pages the guest has written.
 *
 * Unwind: 3
 * Without: `bits[i] &= ~(1ULL << lowest);`
 */
void prove_collecting(void)
{
    make_any_vm(2 * RAM_PAGE);

    vm_collect_writes(&vm, &ram, &error);

    PROBE("it returns");
}

void *mmap(void *place, size_t size, int protection, int flags, int fd, off_t offset)
{
    return any_bool() ? MAP_FAILED : any_bytes(size);
}

int madvise(void *place, size_t size, int advice)
{
    CLAIM(is_writable(place, size), "advice is given only on what was mapped");
    return any_status();
}

void *mremap(void *from, size_t old_size, size_t size, int flags, ...)
{
    REQUIRE(is_writable(from, old_size));
    return NULL;
}

int memcmp(const void *a, const void *b, size_t size)
{
    REQUIRE(is_readable(a, size) && is_readable(b, size));
    return ANY(int);
}

void *memcpy(void *to, const void *from, size_t size)
{
    REQUIRE(is_writable(to, size) && is_readable(from, size));
    return to;
}

/*
 * RAM of any size lies within its mapping, and moving up to three pages touches only those.
 *
 * Without: `if (backing == MAP_FAILED)`
 */
void prove_mapping(void)
{
    uint64_t moved = any_up_to(3) * RAM_PAGE;

    if (vm_map_ram(&ram, any_between(moved, 1ULL << 44), &error))
        CLAIM(is_writable(ram.host, ram.size), "all of RAM is mapped");
    vm_move_ram(any_bytes(moved), vm_map_private(-1, 0, moved), moved);
}

/*
 * A vCPU that has been made has its page to share with KVM.
 *
 * Without: `if (vcpu->run == MAP_FAILED)`
 */
void prove_new_vcpu(void)
{
    struct vcpu vcpu;

    if (vm_create_vcpu(&vm, ANY(uint8_t), &vcpu, &error))
        CLAIM(vcpu.run != MAP_FAILED && is_writable(vcpu.run, sizeof *vcpu.run), "it is mapped");
}
