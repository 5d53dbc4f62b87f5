/* Mappings, protection and the heap. */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tests/linux/check.h"

#define PAGE       4096L
#define MEGABYTE   (1L << 20)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS  (MAP_PRIVATE | MAP_ANONYMOUS)

static sigjmp_buf escape;
static siginfo_t last_fault;

static void on_fault(int signal, siginfo_t *info, void *context)
{
    (void)context;
    last_fault = *info;
    siglongjmp(escape, signal);
}

/* The signal that the access raises, or 0. */
static int fault_of(volatile char *address, bool write)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
    int signal = sigsetjmp(escape, 1);
    if (signal)
        return signal;
    if (write)
        *address = 1;
    else
        (void)*address;
    return 0;
}

static char *map(long size)
{
    return CHECK_OK(mmap(NULL, (size_t)size, READ_WRITE, ANONYMOUS, -1, 0));
}

static void stamp(char *memory, long size, long salt)
{
    for (long at = 0; at < size; at += PAGE)
        *(long *)(memory + at) = at + salt;
}

static void check_stamp(const char *memory, long size, long salt)
{
    for (long at = 0; at < size; at += PAGE)
        CHECK_EQ(*(const long *)(memory + at), at + salt);
}

SVM_CASE(protection_changes_take_effect_at_once)
{
    for (long pages = 1; pages <= 4096; pages *= 8) {
        char *memory = map(pages * PAGE), *last = memory + (pages - 1) * PAGE;
        stamp(memory, pages * PAGE, 1);
        CHECK_OK(mprotect(memory, (size_t)(pages * PAGE), PROT_READ));
        CHECK_EQ(fault_of(last, true), SIGSEGV);
        CHECK(last_fault.si_addr == last && last_fault.si_code == SEGV_ACCERR);
        CHECK_OK(mprotect(memory, (size_t)(pages * PAGE), PROT_NONE));
        CHECK_EQ(fault_of(last, false), SIGSEGV);
        CHECK_OK(mprotect(memory, (size_t)(pages * PAGE), READ_WRITE));
        check_stamp(memory, pages * PAGE, 1);
        CHECK_OK(munmap(memory, (size_t)(pages * PAGE)));
        CHECK_EQ(fault_of(last, false), SIGSEGV);
        CHECK_EQ(last_fault.si_code, SEGV_MAPERR);
    }
}

SVM_CASE(a_change_of_any_length_reaches_each_of_its_pages)
{
    for (long pages = 1; pages <= 48; pages++) {
        char *memory = map((pages + 2) * PAGE);
        stamp(memory, (pages + 2) * PAGE, 0);
        CHECK_OK(mprotect(memory + PAGE, (size_t)(pages * PAGE), PROT_READ));
        for (long page = 0; page < pages + 2; page++)
            CHECK_EQ(fault_of(memory + page * PAGE, true), page && page <= pages ? SIGSEGV : 0);
    }
}

SVM_CASE(a_process_sees_nothing_of_those_before_it)
{
    char *const place = (char *)0x200000000;
    for (long round = 0; round < 12; round++) {
        long size = round % 3 ? 8 * MEGABYTE : 4 * PAGE;
        pid_t child = CHECK_OK(fork());
        if (!child) {
            for (long at = 0; at < 8 * MEGABYTE; at += MEGABYTE)
                CHECK_EQ(fault_of(place + at, false), SIGSEGV);
            CHECK_OK(mmap(place, (size_t)size, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0));
            for (long at = 0; at < size; at += PAGE)
                CHECK_EQ(place[at]++, 0);
            _exit(0);
        }
        CHECK_EXITS(child, 0);
    }
}

CASE(reused_memory_is_zero)
{
    for (int round = 0; round < 4; round++) {
        char *memory = map(9 * MEGABYTE);
        for (long at = 0; at < 9 * MEGABYTE; at += 64)
            CHECK_EQ(memory[at], 0);
        memset(memory, 0xff, 9 * MEGABYTE);
        CHECK_OK(madvise(memory + MEGABYTE, 5 * MEGABYTE, MADV_DONTNEED));
        CHECK(memory[MEGABYTE - 1] && !memory[MEGABYTE] && !memory[6 * MEGABYTE - 1] &&
              memory[6 * MEGABYTE]);
        CHECK_OK(munmap(memory, 9 * MEGABYTE));
    }
}

CASE(a_sparse_terabyte_costs_nothing)
{
    const long size = 1L << 40;
    struct rusage before, after;
    CHECK_OK(getrusage(RUSAGE_SELF, &before));
    char *memory = CHECK_OK(mmap(NULL, size, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0));
    CHECK_OK(mprotect(memory, size, READ_WRITE));
    for (long at = 0; at < size; at += size / 64)
        memory[at] = 1;
    CHECK_OK(getrusage(RUSAGE_SELF, &after));
    CHECK(after.ru_maxrss - before.ru_maxrss < 256L * 1024);
    CHECK_OK(munmap(memory, size));
}

SVM_CASE(generated_code_runs_only_where_allowed)
{
    char *code = map(PAGE);
    for (int value = 1; value < 4; value++) {
        const char mov_eax_and_ret[] = {(char)0xb8, (char)value, 0, 0, 0, (char)0xc3};
        CHECK_OK(mprotect(code, PAGE, READ_WRITE));
        memcpy(code, mov_eax_and_ret, sizeof mov_eax_and_ret);
        CHECK_OK(mprotect(code, PAGE, PROT_READ | PROT_EXEC));
        CHECK_EQ(((int (*)(void))code)(), value);
    }
    CHECK_OK(mprotect(code, PAGE, READ_WRITE));
    pid_t child = CHECK_OK(fork());
    if (!child)
        _exit(((int (*)(void))code)());
    CHECK_DIES(child, SIGSEGV);
}

CASE(mremap_moves_grows_and_shrinks)
{
    char *memory = map(7 * MEGABYTE);
    stamp(memory, 6 * MEGABYTE, 5);
    CHECK_FAILS(mremap(memory, 6 * MEGABYTE, 20 * MEGABYTE, 0), ENOMEM);
    char *moved = CHECK_OK(mremap(memory, 6 * MEGABYTE, 20 * MEGABYTE, MREMAP_MAYMOVE));
    check_stamp(moved, 6 * MEGABYTE, 5);
    CHECK_EQ(moved[20 * MEGABYTE - 1], 0);
    CHECK_EQ(fault_of(memory, false), SIGSEGV);
    CHECK(mremap(moved, 20 * MEGABYTE, PAGE, 0) == moved);
    CHECK_EQ(fault_of(moved + PAGE, false), SIGSEGV);
    CHECK(mremap(moved, PAGE, 2 * PAGE, 0) == moved);
    CHECK_EQ(fault_of(moved + PAGE, true), 0);
}

SVM_CASE(fork_copies_private_memory_and_shares_the_rest)
{
    const long size = 8 * MEGABYTE;
    char *private = map(size), *wiped = map(PAGE);
    char *shared = CHECK_OK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    int gate[2];
    CHECK_OK(pipe(gate));
    stamp(private, size, 1);
    *wiped = 1;
    CHECK_OK(madvise(wiped, PAGE, MADV_WIPEONFORK));
    pid_t child = CHECK_OK(fork());
    if (!child) {
        CHECK_EQ(read(gate[0], shared, 1), 1);
        check_stamp(private, size, 1);
        stamp(private, size, 3);
        check_stamp(private, size, 3);
        _exit(*wiped);
    }
    stamp(private, size / 2, 2);
    CHECK_EQ(write(gate[1], "x", 1), 1);
    CHECK_EXITS(child, 0);
    check_stamp(private, size / 2, 2);
    check_stamp(private + size / 2, size / 2, size / 2 + 1);
    CHECK(*shared == 'x' && *wiped == 1);
}

CASE(the_kernel_writes_to_a_copy_not_the_original)
{
    char *memory = map(8 * MEGABYTE);
    stamp(memory, 8 * MEGABYTE, 1);
    pid_t child = CHECK_OK(fork());
    if (!child) {
        CHECK_EQ(*memory, 1);
        CHECK_OK(syscall(SYS_getcwd, memory, PAGE));
        _exit(*(volatile char *)memory);
    }
    CHECK_EXITS(child, '/');
    CHECK_EQ(*memory, 1);
}

CASE(file_mappings_end_where_the_file_does)
{
    int fd = CHECK_OK(open("file", O_RDWR | O_CREAT, 0600));
    CHECK_EQ(write(fd, "abc", 3), 3);
    char *private = CHECK_OK(mmap(NULL, 2 * PAGE, READ_WRITE, MAP_PRIVATE, fd, 0));
    char *shared = CHECK_OK(mmap(NULL, 2 * PAGE, READ_WRITE, MAP_SHARED, fd, 0));
    private[0] = 'P';
    shared[1] = 'S';
    char text[4] = {0};
    CHECK_EQ(pread(fd, text, 3, 0), 3);
    CHECK_STR(text, "aSc");
    CHECK_STR(private, "Pbc");
    CHECK_EQ(fault_of(shared + PAGE, false), SIGBUS);
    CHECK_OK(ftruncate(fd, 0));
    CHECK_EQ(fault_of(shared, false), SIGBUS);

    int read_only = CHECK_OK(open("file", O_RDONLY));
    CHECK_FAILS(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, read_only, 0), EACCES);
    shared = CHECK_OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, read_only, 0));
    CHECK_FAILS(mprotect(shared, PAGE, READ_WRITE), EACCES);
}

CASE(bad_arguments_are_refused)
{
    char *memory = map(3 * PAGE);
    CHECK_FAILS(mmap(NULL, 0, READ_WRITE, ANONYMOUS, -1, 0), EINVAL);
    CHECK_FAILS(mmap(NULL, -1UL, READ_WRITE, ANONYMOUS, -1, 0), ENOMEM);
    CHECK_FAILS(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, 99, 0), EBADF);
    CHECK_FAILS(mmap(memory, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
    CHECK_FAILS(munmap(memory + 1, PAGE), EINVAL);
    CHECK_OK(munmap(memory + PAGE, PAGE));
    CHECK_FAILS(mprotect(memory, 3 * PAGE, PROT_READ), ENOMEM);
    CHECK_FAILS(msync(memory, 3 * PAGE, MS_SYNC), ENOMEM);
    CHECK_FAILS(syscall(SYS_uname, memory + PAGE - 1), EFAULT);
    CHECK_FAILS(syscall(SYS_uname, -PAGE), EFAULT);
}

CASE(the_heap_grows_and_shrinks)
{
    char *start = CHECK_OK(sbrk(4 * MEGABYTE));
    memset(start, 1, 4 * MEGABYTE);
    CHECK_OK(sbrk(-2 * MEGABYTE));
    CHECK_EQ(fault_of(start + 3 * MEGABYTE, false), SIGSEGV);
    CHECK_OK(sbrk(2 * MEGABYTE));
    CHECK(start[MEGABYTE] == 1 && start[3 * MEGABYTE] == 0);
}

static long descend(long bytes)
{
    volatile char frame[1000];
    frame[0] = 1;
    return bytes > 0 ? descend(bytes - (long)sizeof frame) + frame[0] : 0;
}

CASE(the_stack_grows_up_to_its_limit)
{
    CHECK_OK(setrlimit(RLIMIT_STACK, &(struct rlimit){8 * MEGABYTE, 8 * MEGABYTE}));
    CHECK(descend(6 * MEGABYTE));
    pid_t child = CHECK_OK(fork());
    if (!child)
        _exit(!descend(9 * MEGABYTE));
    CHECK_DIES(child, SIGSEGV);
}

CASE(the_address_space_limit_holds)
{
    CHECK_OK(setrlimit(RLIMIT_AS, &(struct rlimit){64 * MEGABYTE, 64 * MEGABYTE}));
    CHECK_FAILS(mmap(NULL, 64 * MEGABYTE, PROT_NONE, ANONYMOUS, -1, 0), ENOMEM);
    map(MEGABYTE);
}

/* Holds the real mappings to a model of what each page should contain. */
CASE(random_operations_match_a_model)
{
    enum {
        PAGES = 3000
    };
    static char model[PAGES];
    char *memory = map(PAGES * PAGE);
    unsigned seed = 1;
    for (int round = 1; round < 400; round++) {
        long first = rand_r(&seed) % PAGES, count = 1 + rand_r(&seed) % (PAGES - first);
        char *start = memory + first * PAGE;
        size_t size = (size_t)(count * PAGE);
        int choice = rand_r(&seed) % 6;
        if (choice == 0)
            CHECK_OK(mmap(start, size, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0));
        else if (choice == 1)
            CHECK_OK(madvise(start, size, MADV_DONTNEED));
        else if (choice == 2)
            CHECK_OK(mprotect(start, size, PROT_NONE) ?: mprotect(start, size, READ_WRITE));
        for (long page = first; page < first + count; page++) {
            CHECK_EQ(memory[page * PAGE], choice < 2 ? 0 : model[page]);
            model[page] = memory[page * PAGE] = (char)(round + page);
        }
    }
}
