#include "vmm/vm.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "guest/abi/machine.h"
#include "vmm/backend.h"

bool vm_create(struct vm *vm, struct error *error)
{
    CLEANUP(close_fd) int kvm = backend_open(error);
    if (kvm < 0)
        return false;
    vm->fd = (int)TEMP_FAILURE_RETRY(ioctl(kvm, KVM_CREATE_VM, 0));
    if (vm->fd < 0)
        return fail_errno(error, "KVM cannot create a VM (`cordon doctor` may say why)");
    vm->vcpu = ioctl(vm->fd, KVM_CREATE_VCPU, 0);
    if (vm->vcpu < 0)
        return fail_errno(error, "KVM cannot create a vCPU");
    vm->run = mmap(NULL, sizeof *vm->run, PROT_READ | PROT_WRITE, MAP_SHARED, vm->vcpu, 0);
    return vm->run != MAP_FAILED || fail_errno(error, "cannot map the vCPU");
}

void *vm_map_private(int fd, uint64_t offset, uint64_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, (off_t)offset);
}

bool vm_map_ram(struct ram *ram, uint64_t size, struct error *error)
{
    uint8_t *start = vm_map_private(-1, 0, size + HUGE_PAGE);
    if (start == MAP_FAILED)
        return fail_errno(error, "cannot reserve %llu MiB for the guest", size / MIB);
    ram->host = start + -(uintptr_t)start % HUGE_PAGE;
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
    for (uint64_t at = 0; at < size; at += RAM_PAGE)
        if (memcmp(backing + at, ram + at, RAM_PAGE) != 0)
            memcpy(backing + at, ram + at, RAM_PAGE);
    return mremap(backing, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, ram) == ram;
}

static uint64_t slot_size(const struct ram *ram, uint64_t offset)
{
    return MIN(MAX(offset, MACHINE_RAM_EAGER), ram->size - offset);
}

bool vm_attach_ram(struct vm *vm, const struct ram *ram, uint64_t size, struct error *error)
{
    while (vm->attached < MIN(size, ram->size)) {
        struct kvm_userspace_memory_region slot = {
            .slot = vm->slot_count,
            .flags = vm->logs_writes ? KVM_MEM_LOG_DIRTY_PAGES : 0,
            .guest_phys_addr = MACHINE_RAM_BASE + vm->attached,
            .memory_size = slot_size(ram, vm->attached),
            .userspace_addr = (uintptr_t)ram->host + vm->attached,
        };
        if (ioctl(vm->fd, KVM_SET_USER_MEMORY_REGION, &slot) != 0)
            return fail_errno(error, "KVM cannot attach the guest's memory");
        vm->attached += slot.memory_size;
        vm->slot_count++;
    }
    return true;
}

bool vm_collect_writes(const struct vm *vm, const struct ram *ram, struct error *error)
{
    size_t words = (vm->attached / RAM_PAGE + 63) / 64;
    uint64_t *bits = xcalloc(words, sizeof *bits);
    bool read = true;
    for (uint64_t slot = 0, offset = 0; read && slot < vm->slot_count; slot++) {
        struct kvm_dirty_log log = {.slot = (uint32_t)slot,
                                    .dirty_bitmap = bits + offset / RAM_PAGE / 64};
        read = ioctl(vm->fd, KVM_GET_DIRTY_LOG, &log) == 0 ||
               fail_errno(error, "KVM cannot say which pages have changed");
        offset += slot_size(ram, offset);
    }
    for (size_t i = 0; i < words; i++)
        for (; bits[i]; bits[i] &= bits[i] - 1)
            page_set_add(ram->written, i * 64 + (size_t)__builtin_ctzll(bits[i]));
    free(bits);
    return read;
}

/* There is no request for this, but KVM drops every mapping of a VM when any slot is deleted. */
bool vm_forget_mappings(const struct vm *vm, const struct ram *ram, struct error *error)
{
    struct kvm_userspace_memory_region spare = {
        .slot = vm->slot_count, .memory_size = RAM_PAGE, .userspace_addr = (uintptr_t)ram->host};
    bool made = ioctl(vm->fd, KVM_SET_USER_MEMORY_REGION, &spare) == 0;
    spare.memory_size = 0;
    return (made && ioctl(vm->fd, KVM_SET_USER_MEMORY_REGION, &spare) == 0) ||
           fail_errno(error, "KVM cannot drop the guest's old mappings");
}
