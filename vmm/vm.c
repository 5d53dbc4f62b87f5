/*
 * The VM and its memory. RAM is one private mapping of the monitor's, shared with no other process.
 * KVM is told of it in slots, on demand, because the cost of attaching grows with the size.
 *
 * While KVM logs a slot's writes, it takes a fault for each page and uses no huge ones, which makes
 * filling fresh memory several times slower. So a slot that the guest grows into is not logged
 * until the next checkpoint, which looks at all of its pages once instead.
 */
#include "vmm/vm.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "guest/abi/machine.h"
#include "vmm/cpu.h"

#define PAGES_PER_WORD 64 /* in KVM's log of written pages */

bool vm_create(struct vm *vm, int kvm, struct error *error)
{
    vm->fd = (int)TEMP_FAILURE_RETRY(ioctl(kvm, KVM_CREATE_VM, 0));
    if (vm->fd < 0)
        return fail_errno(error, "KVM cannot create a VM (`cordon doctor` may say why)");

    return cpu_restrict_vm(vm, error);
}

bool vm_create_vcpu(const struct vm *vm, unsigned number, struct vcpu *vcpu, struct error *error)
{
    vcpu->fd = ioctl(vm->fd, KVM_CREATE_VCPU, number);
    if (vcpu->fd < 0)
        return fail_errno(error, "KVM cannot create a vCPU");

    vcpu->run = mmap(NULL, sizeof *vcpu->run, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu->fd, 0);
    if (vcpu->run == MAP_FAILED)
        return fail_errno(error, "cannot map the vCPU");
    return true;
}

void *vm_map_private(int fd, uint64_t offset, uint64_t size)
{
    int flags = MAP_PRIVATE | MAP_NORESERVE;
    if (fd < 0)
        flags |= MAP_ANONYMOUS;
    return mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, (off_t)offset);
}

bool vm_map_ram(struct ram *ram, uint64_t size, struct error *error)
{
    /* The extra room lets RAM start on a huge page. */
    uint8_t *mapping = vm_map_private(-1, 0, size + HUGE_PAGE);
    if (mapping == MAP_FAILED)
        return fail_errno(error, "cannot reserve %llu MiB for the guest", size / MIB);

    uintptr_t address = (uintptr_t)mapping;
    ram->host = mapping + (ROUND_UP(address, HUGE_PAGE) - address);
    ram->size = size;

    /* Only advice: a host without huge pages refuses it. */
    madvise(ram->host, size, MADV_HUGEPAGE);
    return true;
}

bool vm_move_ram(uint8_t *ram, uint8_t *backing, uint64_t size)
{
    if (backing == MAP_FAILED)
        return false;
    madvise(backing, size, MADV_NOHUGEPAGE);

    /* A page that is only read stays shared with the file, or with the kernel's page of zeros. */
    for (uint64_t at = 0; at < size; at += RAM_PAGE)
        if (memcmp(backing + at, ram + at, RAM_PAGE) != 0)
            memcpy(backing + at, ram + at, RAM_PAGE);

    return mremap(backing, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, ram) == ram;
}

/* The size of the slot that starts at `offset`. */
static uint64_t slot_size(const struct vm *vm, const struct ram *ram, uint64_t offset)
{
    uint64_t end = MAX(2 * offset, MACHINE_RAM_EAGER);
    if (offset == 0 && vm->starts_small)
        end = MACHINE_RAM_SMALL;
    return MIN(end, ram->size) - offset;
}

static bool set_slot(const struct vm *vm, const struct kvm_userspace_memory_region *slot)
{
    return ioctl(vm->fd, KVM_SET_USER_MEMORY_REGION, slot) == 0;
}

/* Attaches the slot that starts at `offset`, or changes whether it is logged. */
static bool set_ram_slot(const struct vm *vm, const struct ram *ram, uint32_t number,
                         uint64_t offset)
{
    struct kvm_userspace_memory_region slot = {
        .slot = number,
        .flags = offset < vm->logged ? KVM_MEM_LOG_DIRTY_PAGES : 0,
        .guest_phys_addr = MACHINE_RAM_BASE + offset,
        .memory_size = slot_size(vm, ram, offset),
        .userspace_addr = (uintptr_t)ram->host + offset,
    };
    return set_slot(vm, &slot);
}

bool vm_attach_ram(struct vm *vm, const struct ram *ram, uint64_t size, struct error *error)
{
    /* What a guest starts with is mostly left as it is, so there a log is the cheaper way. */
    if (vm->logs_writes && vm->slot_count == 0)
        vm->logged = size;

    while (vm->attached < MIN(size, ram->size)) {
        if (!set_ram_slot(vm, ram, vm->slot_count, vm->attached))
            return fail_errno(error, "KVM cannot attach the guest's memory");

        vm->attached += slot_size(vm, ram, vm->attached);
        vm->slot_count++;
    }
    return true;
}

bool vm_set_log(struct vm *vm, const struct ram *ram, bool is_on, struct error *error)
{
    vm->logged = is_on ? vm->attached : 0;

    uint64_t offset = 0;
    for (uint32_t slot = 0; slot < vm->slot_count; slot++) {
        if (!set_ram_slot(vm, ram, slot, offset))
            return fail_errno(error, "KVM cannot change its log of written pages");
        offset += slot_size(vm, ram, offset);
    }
    return true;
}

/* Fills `bits` with one for each attached page. KVM clears its own as it hands them over. */
static bool read_dirty_log(const struct vm *vm, const struct ram *ram, uint64_t *bits,
                           struct error *error)
{
    uint64_t offset = 0;
    for (uint32_t slot = 0; slot < vm->slot_count; slot++) {
        struct kvm_dirty_log log = {
            .slot = slot,
            .dirty_bitmap = bits + offset / RAM_PAGE / PAGES_PER_WORD,
        };
        if (ioctl(vm->fd, KVM_GET_DIRTY_LOG, &log) != 0)
            return fail_errno(error, "KVM cannot say which pages have changed");
        offset += slot_size(vm, ram, offset);
    }
    return true;
}

bool vm_collect_writes(struct vm *vm, const struct ram *ram, struct error *error)
{
    for (uint64_t offset = vm->logged; offset < vm->attached; offset += RAM_PAGE)
        page_set_add(ram->written, offset / RAM_PAGE);
    if (vm->logged < vm->attached && !vm_set_log(vm, ram, true, error))
        return false;

    size_t words = (vm->attached / RAM_PAGE + PAGES_PER_WORD - 1) / PAGES_PER_WORD;
    uint64_t *bits = xcalloc(words, sizeof *bits);
    bool complete = read_dirty_log(vm, ram, bits, error);

    for (size_t i = 0; i < words; i++) {
        while (bits[i]) {
            unsigned lowest = (unsigned)__builtin_ctzll(bits[i]);
            page_set_add(ram->written, i * PAGES_PER_WORD + lowest);
            bits[i] &= ~(1ULL << lowest);
        }
    }

    free(bits);
    return complete;
}

/* There is no request for this, but KVM drops every mapping of a VM when any slot is deleted. */
bool vm_forget_mappings(const struct vm *vm, const struct ram *ram, struct error *error)
{
    struct kvm_userspace_memory_region spare = {
        .slot = vm->slot_count,
        .memory_size = RAM_PAGE,
        .userspace_addr = (uintptr_t)ram->host,
    };
    if (!set_slot(vm, &spare))
        return fail_errno(error, "KVM cannot drop the guest's old mappings");

    spare.memory_size = 0; /* which deletes it */
    if (!set_slot(vm, &spare))
        return fail_errno(error, "KVM cannot drop the guest's old mappings");
    return true;
}
