/* The least that a KVM program can cost: one VM, one vCPU, one page, one exit. */
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define PAGE         4096
#define RESET_VECTOR 0xfffffff0
#define HLT          0xf4

static int must(int result, const char *what)
{
    if (result < 0) {
        perror(what);
        exit(1);
    }
    return result;
}

static void *map(int flags, int fd)
{
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, flags, fd, 0);
    must(page == MAP_FAILED ? -1 : 0, "mmap");
    return page;
}

int main(void)
{
    int kvm = must(open("/dev/kvm", O_RDWR), "/dev/kvm");
    int vm = must(ioctl(kvm, KVM_CREATE_VM, 0), "KVM_CREATE_VM");
    uint8_t *code = map(MAP_PRIVATE | MAP_ANONYMOUS, -1);
    code[RESET_VECTOR % PAGE] = HLT;
    struct kvm_userspace_memory_region slot = {
        .guest_phys_addr = RESET_VECTOR - RESET_VECTOR % PAGE,
        .memory_size = PAGE,
        .userspace_addr = (uintptr_t)code,
    };
    must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &slot), "KVM_SET_USER_MEMORY_REGION");
    int vcpu = must(ioctl(vm, KVM_CREATE_VCPU, 0), "KVM_CREATE_VCPU");
    const struct kvm_run *run = map(MAP_SHARED, vcpu);
    must(ioctl(vcpu, KVM_RUN, 0), "KVM_RUN");
    return run->exit_reason == KVM_EXIT_HLT ? 0 : 1;
}
