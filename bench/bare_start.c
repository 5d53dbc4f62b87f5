/*
 * `bare_start FILE BYTES` does only what the host must for a jailed, verified start, with none of
 * cordon's code. A child process makes a VM, confines itself, reads and hashes that much of the
 * file into fresh huge pages on two threads, and runs a guest that halts at once.
 */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/kvm.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE         4096UL
#define SHARE        (8 * PAGE)
#define HUGE_PAGE    (512 * PAGE)
#define RESET_VECTOR 0xfffffff0
#define HLT          0xf4

static int file;
static uint8_t *ram;
static size_t size;
static atomic_size_t taken;

static long must(long result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

static void *map(size_t length, int flags, int fd)
{
    void *pages = mmap(NULL, length, PROT_READ | PROT_WRITE, flags, fd, 0);
    must(pages == MAP_FAILED ? -1 : 0, "mmap");
    return pages;
}

static void *verify(void *unused)
{
    for (size_t at; (at = atomic_fetch_add(&taken, SHARE)) < size;) {
        must(pread(file, ram + at, SHARE, (off_t)at), "pread");
        for (size_t block = at; block < at + SHARE; block += PAGE) {
            SHA256_CTX hash;
            uint8_t digest[SHA256_DIGEST_LENGTH];
            SHA256_Init(&hash);
            SHA256_Update(&hash, ram + block, PAGE);
            SHA256_Final(digest, &hash);
        }
    }
    return unused;
}

/* The shortest filter that there is. A real one takes longer to install. */
static void confine(void)
{
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");

    uint64_t rights = LANDLOCK_ACCESS_FS_READ_FILE;
    long rules = syscall(SYS_landlock_create_ruleset, &rights, sizeof rights, 0);
    if (rules >= 0)
        must(syscall(SYS_landlock_restrict_self, rules, 0), "Landlock");

    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog program = {1, &allow};
    must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program),
         "seccomp");
}

static int monitor(void)
{
    uint8_t *room = map(size + 2 * HUGE_PAGE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    ram = room + (HUGE_PAGE - (uintptr_t)room % HUGE_PAGE);
    madvise(ram, size + HUGE_PAGE, MADV_HUGEPAGE);

    pthread_t second;
    if (pthread_create(&second, NULL, verify, NULL) != 0)
        errx(1, "cannot make a thread");

    int kvm = (int)must(open("/dev/kvm", O_RDWR), "/dev/kvm");
    int vm = (int)must(ioctl(kvm, KVM_CREATE_VM, 0), "KVM_CREATE_VM");
    int vcpu = (int)must(ioctl(vm, KVM_CREATE_VCPU, 0), "KVM_CREATE_VCPU");
    const struct kvm_run *run = map(PAGE, MAP_SHARED, vcpu);
    struct kvm_userspace_memory_region slot = {
        .guest_phys_addr = RESET_VECTOR - RESET_VECTOR % PAGE,
        .memory_size = PAGE,
        .userspace_addr = (uintptr_t)ram,
    };
    must(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &slot), "KVM_SET_USER_MEMORY_REGION");
    confine();

    verify(NULL);
    pthread_join(second, NULL);

    ram[RESET_VECTOR % PAGE] = HLT;
    must(ioctl(vcpu, KVM_RUN, 0), "KVM_RUN");
    return run->exit_reason == KVM_EXIT_HLT ? 0 : 1;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: bare_start FILE BYTES");
    file = (int)must(open(argv[1], O_RDONLY), argv[1]);
    size = strtoul(argv[2], NULL, 10);

    if (must(fork(), "fork") == 0)
        _exit(monitor());

    int status = 0;
    must(wait(&status), "wait");
    return status == 0 ? 0 : 1;
}
