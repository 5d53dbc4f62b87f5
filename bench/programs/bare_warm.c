/*
 * `bare_warm FILE PLACES` does only what the host must for a warm start, with no launcher, jail or
 * kernel. It makes a VM, copies the file into huge pages, and runs a guest that reads one byte at
 * so many places, through small pages as a program does.
 */
#include <asm/processor-flags.h>
#include <cpuid.h>
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE      4096UL
#define ENTRIES   512UL
#define HUGE_PAGE (ENTRIES * PAGE)
#define STRIDE    (8 * PAGE) /* KVM maps this much at a fault */
#define MAPPED    0x67       /* present, writable, for ring 3, accessed and dirty */
#define LONG_MODE 0x500      /* in EFER */

/* The guest's first pages. The page tables proper follow. */
enum {
    PAGE_CODE,
    PAGE_LEVEL_4,
    PAGE_LEVEL_3,
    PAGE_LEVEL_2,
    PAGE_LEVEL_1
};

static const uint8_t code[] = {
    0x8a, 0x06,       /* 1: mov (%rsi), %al */
    0x48, 0x29, 0xd6, /*    sub %rdx, %rsi */
    0xe2, 0xf9,       /*    loop 1b */
    0x88, 0x07,       /*    mov %al, (%rdi), which is past RAM, and so exits */
};

static long must(long result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

static void *map(size_t size, int flags, int fd)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    must(pages == MAP_FAILED ? -1 : 0, "mmap");
    return pages;
}

/* Maps `size` bytes and a huge page more, each at its own address. */
static void write_guest(uint8_t *ram, size_t size)
{
    uint64_t(*pages)[ENTRIES] = (void *)ram;
    size_t tables = size / HUGE_PAGE + 1;
    memset(ram, 0, PAGE_LEVEL_1 * PAGE);
    memcpy(ram, code, sizeof code);

    pages[PAGE_LEVEL_4][0] = PAGE_LEVEL_3 * PAGE | MAPPED;
    pages[PAGE_LEVEL_3][0] = PAGE_LEVEL_2 * PAGE | MAPPED;
    for (size_t table = 0; table < tables; table++) {
        pages[PAGE_LEVEL_2][table] = (PAGE_LEVEL_1 + table) * PAGE | MAPPED;
        for (size_t i = 0; i < ENTRIES; i++)
            pages[PAGE_LEVEL_1 + table][i] = (table * HUGE_PAGE + i * PAGE) | MAPPED;
    }
}

static void enter_ring_3(int vcpu)
{
    struct {
        struct kvm_cpuid2 header;
        struct kvm_cpuid_entry2 entry;
    } features = {.header.nent = 1, .entry = {.function = 0x80000001, .edx = bit_LM}};
    must(ioctl(vcpu, KVM_SET_CPUID2, &features), "KVM_SET_CPUID2");

    struct kvm_sregs sregs;
    must(ioctl(vcpu, KVM_GET_SREGS, &sregs), "KVM_GET_SREGS");

    const struct kvm_segment flat = {.limit = UINT32_MAX, .present = 1, .dpl = 3, .s = 1, .g = 1};
    sregs.cs = sregs.ss = flat;
    sregs.cs.selector = 0x33;
    sregs.cs.type = 11;
    sregs.cs.l = 1;
    sregs.ss.selector = 0x2b;
    sregs.ss.type = 3;
    sregs.ss.db = 1;

    sregs.cr0 = X86_CR0_PE | X86_CR0_ET | X86_CR0_NE | X86_CR0_WP | X86_CR0_PG;
    sregs.cr3 = PAGE_LEVEL_4 * PAGE;
    sregs.cr4 = X86_CR4_PAE;
    sregs.efer = LONG_MODE;
    must(ioctl(vcpu, KVM_SET_SREGS, &sregs), "KVM_SET_SREGS");
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: bare_warm FILE PLACES");
    int file = (int)must(open(argv[1], O_RDONLY), argv[1]);
    size_t size = (size_t)must(lseek(file, 0, SEEK_END), "lseek") / PAGE * PAGE;
    size_t places = strtoul(argv[2], NULL, 10);
    if (places == 0 || places * STRIDE > size || size >= (ENTRIES - 1) * HUGE_PAGE)
        errx(2, "the file must have 32 KiB for each place, and under 1 GiB");

    int kvm = (int)must(open("/dev/kvm", O_RDWR), "/dev/kvm");
    int vm = (int)must(ioctl(kvm, KVM_CREATE_VM, 0), "KVM_CREATE_VM");
    int vcpu = (int)must(ioctl(vm, KVM_CREATE_VCPU, 0), "KVM_CREATE_VCPU");
    const struct kvm_run *run = map(PAGE, MAP_SHARED, vcpu);

    uint8_t *room = map(size + 2 * HUGE_PAGE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    uint8_t *ram = room + (HUGE_PAGE - (uintptr_t)room % HUGE_PAGE);
    madvise(ram, size + HUGE_PAGE, MADV_HUGEPAGE);
    must(pread(file, ram, size, 0), "pread");
    write_guest(ram, size);

    struct kvm_userspace_memory_region slot = {.memory_size = size,
                                               .userspace_addr = (uintptr_t)ram};
    must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &slot), "KVM_SET_USER_MEMORY_REGION");
    enter_ring_3(vcpu);

    struct kvm_regs regs = {.rsi = size - 1,
                            .rdx = STRIDE,
                            .rcx = places,
                            .rdi = size,
                            .rflags = X86_EFLAGS_FIXED | X86_EFLAGS_IF};
    must(ioctl(vcpu, KVM_SET_REGS, &regs), "KVM_SET_REGS");
    must(ioctl(vcpu, KVM_RUN, 0), "KVM_RUN");
    return run->exit_reason == KVM_EXIT_MMIO && run->mmio.phys_addr == size ? 0 : 1;
}
