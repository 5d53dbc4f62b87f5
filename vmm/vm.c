#include "vmm/vm.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "guest/abi/machine.h"
#include "vmm/backend.h"
#include "vmm/x86_64/cpu.h"

#define HUGE_PAGE (2 * MIB)

/* A small task stays below this, in small pages, and is spared the clearing of a huge one. */
#define SMALL_PAGES_END (2 * MIB)

bool vm_create(struct vm *vm, struct error *error)
{
    int kvm = backend_open(error);
    if (kvm < 0)
        return false;
    do
        vm->fd = ioctl(kvm, KVM_CREATE_VM, 0);
    while (vm->fd < 0 && errno == EINTR);
    if (vm->fd < 0)
        return fail_errno(error, "KVM cannot create a VM (`cordon doctor` may say why)");
    vm->vcpu = ioctl(vm->fd, KVM_CREATE_VCPU, 0);
    if (vm->vcpu < 0)
        return fail_errno(error, "KVM cannot create a vCPU");
    vm->run = mmap(NULL, sizeof *vm->run, PROT_READ | PROT_WRITE, MAP_SHARED, vm->vcpu, 0);
    if (vm->run == MAP_FAILED)
        return fail_errno(error, "cannot map the vCPU");
    if (!cpu_set_up(vm, kvm, error))
        return false;
    close(kvm);
    return true;
}

bool vm_map_ram(struct ram *ram, uint64_t size, struct error *error)
{
    uint8_t *start = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return fail_errno(error, "cannot reserve %llu MiB for the guest", size / MIB);
    ram->host = start + -(uintptr_t)start % HUGE_PAGE;
    ram->size = size;
    /* Only advice: a host without huge pages refuses it. */
    madvise(ram->host, SMALL_PAGES_END, MADV_NOHUGEPAGE);
    madvise(ram->host + SMALL_PAGES_END, size - SMALL_PAGES_END, MADV_HUGEPAGE);
    return true;
}

bool vm_attach_ram(struct vm *vm, const struct ram *ram, uint64_t size, struct error *error)
{
    while (vm->attached < MIN(size, ram->size)) {
        struct kvm_userspace_memory_region slot = {
            .slot = vm->slot_count,
            .guest_phys_addr = MACHINE_RAM_BASE + vm->attached,
            .memory_size = MIN(MAX(vm->attached, MACHINE_RAM_EAGER), ram->size - vm->attached),
            .userspace_addr = (uintptr_t)ram->host + vm->attached,
        };
        if (ioctl(vm->fd, KVM_SET_USER_MEMORY_REGION, &slot) != 0)
            return fail_errno(error, "KVM cannot attach the guest's memory");
        vm->attached += slot.memory_size;
        vm->slot_count++;
    }
    return true;
}
