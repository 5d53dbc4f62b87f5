#include "tests/fuzz/kvm.h"

#include <errno.h>
#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "vmm/backend.h"
#include "vmm/confine.h"
#include "vmm/monitor.h"
#include "vmm/threads.h"

#define STACK_SIZE   MIB
#define MAPPINGS_MAX 64
#define SLOTS_MAX    4
#define PAGES_MAX    (128 * MIB / RAM_PAGE)
#define TICK_NS      1000 /* that pass with each look at a clock */

enum place {
    UNMADE,
    STARTING,
    RUNNING,
    IN_GUEST,
    ASLEEP,
};

struct thread {
    enum place place;
    ucontext_t context;
    struct processor *cpu;
    void *(*body)(void *cpu);
    bool is_signalled;
    uint64_t alarm, wakes_at;
    struct pollfd *watches;
    size_t watch_count;

    int fd; /* its vCPU's, or 0 */
    struct kvm_regs registers;
    bool has_exited;
    bool is_half_done; /* KVM finishes an instruction only at the next KVM_RUN */
    struct access rest;
};

static struct {
    bool is_halted, forbids_guest;
    ucontext_t caller;
    struct thread threads[KVM_CPUS], *running;
    uint64_t now;
    struct iovec mappings[MAPPINGS_MAX];
    struct kvm_userspace_memory_region slots[SLOTS_MAX];
    uint8_t written[PAGES_MAX / 8];
} kvm;

static char stacks[KVM_CPUS][STACK_SIZE];

__typeof__(backend_open) __wrap_backend_open, __real_backend_open;
__typeof__(monitor_confine) __wrap_monitor_confine;
__typeof__(thread_begin_first) __wrap_thread_begin_first;
__typeof__(thread_create) __wrap_thread_create;
__typeof__(thread_begin) __wrap_thread_begin;
__typeof__(thread_run_guest) __wrap_thread_run_guest;
__typeof__(thread_sleep) __wrap_thread_sleep;
__typeof__(thread_kick) __wrap_thread_kick;
__typeof__(thread_set_alarm) __wrap_thread_set_alarm;
__typeof__(clock_gettime) __wrap_clock_gettime, __real_clock_gettime;
__typeof__(ioctl) __wrap_ioctl, __real_ioctl;
__typeof__(mmap) __wrap_mmap, __real_mmap;
__typeof__(mremap) __wrap_mremap, __real_mremap;

/* Clocks and mappings. */

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    if (!kvm.running)
        return __real_clock_gettime(clock, time);

    kvm.now += TICK_NS;
    *time = timespec_from_ns(kvm.now);
    return 0;
}

static struct iovec *find_mapping(const void *start)
{
    struct iovec *mapping = kvm.mappings;
    for (; mapping->iov_base != start; mapping++)
        REQUIRE(mapping < &kvm.mappings[MAPPINGS_MAX - 1]);
    return mapping;
}

void *__wrap_mmap(void *place, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *start = __real_mmap(place, size, protection, flags, fd, offset);
    if (kvm.running && !place && start != MAP_FAILED)
        *find_mapping(NULL) = (struct iovec){start, size};
    return start;
}

/* The monitor only moves a whole mapping into RAM. */
void *__wrap_mremap(void *start, size_t size, size_t new_size, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    void *place = va_arg(arguments, void *);
    va_end(arguments);

    if (!kvm.running)
        return __real_mremap(start, size, new_size, flags, place);

    const struct ram *ram = &kvm_machine()->bus.ram;
    size_t offset = (size_t)((uint8_t *)place - ram->host);
    REQUIRE(offset <= ram->size && new_size <= ram->size - offset);
    *find_mapping(start) = (struct iovec){0};
    return __real_mremap(start, size, new_size, flags, place);
}

/* Threads. */

static void start_thread(void)
{
    struct thread *thread = kvm.running;
    if (thread->body)
        thread->body(thread->cpu);
    else
        monitor_main();
}

static void make_thread(unsigned number)
{
    struct thread *thread = &kvm.threads[number];
    REQUIRE(thread->place == UNMADE);
    thread->place = STARTING;
    thread->alarm = TIMER_NEVER;

    /* The last thread on this stack was left in the middle of its calls. */
    ASAN_UNPOISON_MEMORY_REGION(stacks[number], STACK_SIZE);
    getcontext(&thread->context);
    thread->context.uc_stack = (stack_t){.ss_sp = stacks[number], .ss_size = STACK_SIZE};
    makecontext(&thread->context, start_thread, 0);

    /* Or ASan would clear the stack's guards at every switch. */
    thread->context.uc_stack = (stack_t){0};
}

bool __wrap_thread_begin_first(struct machine *machine, struct error *error)
{
    (void)error;
    machine->cpus[0].machine = machine;
    machine->made = FIRST_CPU;
    kvm.threads[0].cpu = &machine->cpus[0];
    thread_set_kicked(&machine->cpus[0], true);
    return true;
}

bool __wrap_thread_create(struct processor *cpu, void *(*body)(void *cpu), struct error *error)
{
    (void)error;
    make_thread(cpu->number);
    kvm.threads[cpu->number].cpu = cpu;
    kvm.threads[cpu->number].body = body;
    return true;
}

void __wrap_thread_begin(struct processor *cpu)
{
    REQUIRE(cpu == kvm.running->cpu);
}

static void signal_thread(struct thread *thread)
{
    thread_set_kicked(thread->cpu, true);
    thread->is_signalled = true;
}

void __wrap_thread_kick(struct processor *cpu)
{
    struct thread *thread = &kvm.threads[cpu->number];
    if (thread->place == IN_GUEST || thread->place == ASLEEP)
        signal_thread(thread);
}

void __wrap_thread_set_alarm(struct processor *cpu, uint64_t deadline, uint64_t now)
{
    (void)now;
    struct thread *thread = &kvm.threads[cpu->number];
    thread->alarm = MIN(thread->alarm, deadline);
}

static void go_away(enum place place)
{
    struct thread *thread = kvm.running;
    struct machine *machine = kvm_machine();
    FOR_EACH_CPU (number, machine->bus.raised)
        if (machine->bus.timers[number].unmasked)
            __wrap_thread_kick(&machine->cpus[number]);
    machine->bus.raised = 0;

    thread->place = place;
    swapcontext(&thread->context, &kvm.caller);
}

int __wrap_thread_sleep(struct processor *cpu, struct pollfd *watches, size_t count, uint64_t ns)
{
    struct thread *thread = &kvm.threads[cpu->number];
    REQUIRE(thread == kvm.running);
    if (ns == 0)
        return poll(watches, count, 0);

    thread->watches = watches;
    thread->watch_count = count;
    if (__builtin_add_overflow(kvm.now, ns, &thread->wakes_at))
        thread->wakes_at = TIMER_NEVER;
    go_away(ASLEEP);

    int ready = poll(watches, count, 0);
    errno = EINTR;
    return ready == 0 && kvm.now < thread->wakes_at ? -1 : ready;
}

static bool is_ready(struct thread *thread)
{
    if (thread->place == UNMADE || thread->place == STARTING)
        return thread->place == STARTING;

    if (thread->alarm <= kvm.now) {
        thread->alarm = TIMER_NEVER;
        signal_thread(thread);
    }
    if (thread->place == IN_GUEST)
        return thread->has_exited || thread_was_kicked(thread->cpu);
    return thread->is_signalled || thread->wakes_at <= kvm.now ||
           (thread->watch_count && poll(thread->watches, thread->watch_count, 0) > 0);
}

bool kvm_turn(unsigned cpu)
{
    struct thread *thread = &kvm.threads[cpu];
    if (kvm.is_halted || !is_ready(thread))
        return false;

    thread->place = RUNNING;
    thread->is_signalled = false;
    kvm.running = thread;
    swapcontext(&kvm.caller, &thread->context);
    kvm.running = NULL;
    return true;
}

bool kvm_pass_time(void)
{
    uint64_t next = TIMER_NEVER;
    for (const struct thread *thread = kvm.threads; thread < kvm.threads + KVM_CPUS; thread++) {
        if (thread->place != UNMADE)
            next = MIN(next, thread->alarm);
        if (thread->place == ASLEEP)
            next = MIN(next, thread->wakes_at);
    }

    /* No host lasts for centuries. */
    if (next > INT64_MAX)
        return false;
    kvm.now = MAX(kvm.now, next);
    return true;
}

void kvm_signal_request(void)
{
    if (kvm.threads[0].cpu && !kvm.is_halted)
        signal_thread(&kvm.threads[0]);
}

/* The guest. */

static void report_access(struct thread *thread, struct access access)
{
    struct kvm_run *run = thread->cpu->vcpu.run;
    run->exit_reason = access.width ? KVM_EXIT_MMIO : KVM_EXIT_SHUTDOWN;
    run->mmio.phys_addr = access.address;
    run->mmio.len = access.width;
    run->mmio.is_write = access.is_write;
    memcpy(run->mmio.data, &access.value, sizeof access.value);
    run->ready_for_interrupt_injection = true;
    thread->is_half_done = access.width != 0;
}

/* What KVM_RUN does before it looks at its flag. Returns whether that ends in an exit. */
static bool finish_instruction(struct thread *thread)
{
    struct kvm_run *run = thread->cpu->vcpu.run;
    if (run->kvm_dirty_regs)
        thread->registers = run->s.regs.regs;
    run->kvm_dirty_regs = 0;

    thread->is_half_done = false;
    if (thread->rest.width)
        report_access(thread, thread->rest);
    thread->rest = (struct access){0};
    errno = EINTR;
    return thread->is_half_done;
}

int __wrap_thread_run_guest(struct processor *cpu)
{
    struct thread *thread = &kvm.threads[cpu->number];
    REQUIRE(thread == kvm.running && !kvm.forbids_guest);
    REQUIRE(cpu->machine->bus.started & CPU_BIT(cpu->number));
    if (finish_instruction(thread))
        return 0;

    thread->has_exited = false;
    go_away(IN_GUEST);
    errno = EINTR;
    return thread->has_exited ? 0 : -1;
}

bool kvm_is_in_guest(unsigned cpu)
{
    const struct thread *thread = &kvm.threads[cpu];
    return !kvm.is_halted && thread->place == IN_GUEST && !thread->has_exited;
}

void kvm_forbid_guest(bool is_forbidden)
{
    kvm.forbids_guest = is_forbidden;
    for (unsigned cpu = 0; cpu < KVM_CPUS; cpu++)
        REQUIRE(!is_forbidden || kvm.threads[cpu].place != IN_GUEST);
}

uint64_t kvm_progress(unsigned cpu)
{
    return kvm.threads[cpu].registers.rbx;
}

void kvm_exit(unsigned cpu, struct access first, struct access second)
{
    struct thread *thread = &kvm.threads[cpu];
    report_access(thread, first);
    thread->rest = first.width ? second : first;
    thread->has_exited = true;
    thread->registers.rbx++;
}

static const struct kvm_userspace_memory_region *find_slot(uint64_t address)
{
    for (size_t i = 0; i < SLOTS_MAX; i++)
        if (address - kvm.slots[i].guest_phys_addr < kvm.slots[i].memory_size)
            return &kvm.slots[i];
    return NULL;
}

bool kvm_write(uint64_t address, const void *bytes, size_t size)
{
    if (!size || !find_slot(address) || !find_slot(address + size - 1))
        return false;

    uint64_t offset = address - MACHINE_RAM_BASE;
    memcpy(kvm_machine()->bus.ram.host + offset, bytes, size);
    for (uint64_t page = offset / RAM_PAGE; page * RAM_PAGE < offset + size; page++)
        if (find_slot(MACHINE_RAM_BASE + page * RAM_PAGE)->flags & KVM_MEM_LOG_DIRTY_PAGES)
            kvm.written[page / 8] |= (uint8_t)(1 << page % 8);
    return true;
}

/* KVM's requests. */

static void take_log(const struct kvm_userspace_memory_region *slot, void *bits)
{
    uint8_t *own = &kvm.written[(slot->guest_phys_addr - MACHINE_RAM_BASE) / RAM_PAGE / 8];
    size_t size = (slot->memory_size / RAM_PAGE + 7) / 8;
    if (bits)
        memcpy(bits, own, size);
    memset(own, 0, size);
}

/* The guest is given RAM and nothing else, and the page behind that is a fence. */
static void set_slot(const struct kvm_userspace_memory_region *slot)
{
    const struct ram *ram = &kvm_machine()->bus.ram;
    uint64_t offset = slot->userspace_addr - (uintptr_t)ram->host;
    REQUIRE(slot->slot < SLOTS_MAX && offset <= ram->size &&
            slot->memory_size <= ram->size - offset);
    REQUIRE(mprotect(ram->host + ram->size, RAM_PAGE, PROT_NONE) == 0);

    /* The spare slot of vm_forget_mappings is there only while no vCPU runs. */
    if (slot->guest_phys_addr != MACHINE_RAM_BASE + offset) {
        for (unsigned cpu = 0; cpu < KVM_CPUS; cpu++)
            REQUIRE(kvm.threads[cpu].place != IN_GUEST);
        return;
    }

    if (!(slot->flags & KVM_MEM_LOG_DIRTY_PAGES))
        take_log(slot, NULL);
    kvm.slots[slot->slot] = *slot;
}

static int make_descriptor(void)
{
    int fd = file_of((struct input){0});
    REQUIRE(ftruncate(fd, RAM_PAGE) == 0);
    return fd;
}

static int ask_vcpu(struct thread *thread, unsigned long request, void *argument)
{
    /* Only the request that locates a crash may come in the middle of an instruction. */
    if (request == KVM_GET_SREGS || request == KVM_SET_SREGS)
        REQUIRE(thread->place != IN_GUEST && !thread->is_half_done);

    if (request == KVM_RUN) {
        REQUIRE(thread == kvm.running && thread_was_kicked(thread->cpu));
        return finish_instruction(thread) ? 0 : -1;
    }
    if (request == KVM_GET_REGS)
        *(struct kvm_regs *)argument = thread->registers;
    if (request == KVM_SET_REGS)
        thread->registers = *(struct kvm_regs *)argument;
    if (request == KVM_GET_MSRS || request == KVM_SET_MSRS)
        return (int)((struct kvm_msrs *)argument)->nmsrs;
    return request == KVM_GET_TSC_KHZ ? 1000000 : 0;
}

int __wrap_ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (!kvm.running || _IOC_TYPE(request) != KVMIO)
        return __real_ioctl(fd, request, argument);

    for (struct thread *thread = kvm.threads; thread < kvm.threads + KVM_CPUS; thread++)
        if (thread->fd == fd)
            return ask_vcpu(thread, request, argument);

    if (request == KVM_GET_SUPPORTED_CPUID)
        ((struct kvm_cpuid2 *)argument)->nent = 1;
    if (request == KVM_CREATE_VCPU) {
        unsigned number = (unsigned)(uintptr_t)argument;
        REQUIRE(number < KVM_CPUS && !kvm.threads[number].fd);
        kvm.threads[number].fd = make_descriptor();
        return kvm.threads[number].fd;
    }
    if (request == KVM_SET_USER_MEMORY_REGION)
        set_slot(argument);
    if (request == KVM_GET_DIRTY_LOG) {
        const struct kvm_dirty_log *log = argument;
        REQUIRE(log->slot < SLOTS_MAX && kvm.slots[log->slot].flags & KVM_MEM_LOG_DIRTY_PAGES);
        take_log(&kvm.slots[log->slot], log->dirty_bitmap);
    }
    return request == KVM_CREATE_VM ? make_descriptor() : 0;
}

int __wrap_backend_open(struct error *error)
{
    return kvm.running ? make_descriptor() : __real_backend_open(error);
}

bool __wrap_monitor_confine(uint64_t cpus, struct error *error)
{
    (void)cpus, (void)error;
    return true;
}

/* A monitor's life. */

struct machine *kvm_machine(void)
{
    return kvm.threads[0].cpu ? kvm.threads[0].cpu->machine : NULL;
}

void kvm_begin(void)
{
    memset(&kvm, 0, sizeof kvm);
    kvm.now = NS_PER_SECOND;
    make_thread(0);
}

void kvm_halt(void)
{
    kvm.is_halted = true;
    swapcontext(&kvm.running->context, &kvm.caller);
}

/* The monitor's state is a static variable of its own, which ASan can find from a part of it. */
static void zero_state(void)
{
    char name[1];
    void *start;
    size_t size;
    const char *kind = __asan_locate_address(kvm_machine(), name, sizeof name, &start, &size);
    REQUIRE(strcmp(kind, "global") == 0);
    memset(start, 0, size);
}

void kvm_end(void)
{
    zero_state();
    for (size_t i = 0; i < MAPPINGS_MAX; i++)
        if (kvm.mappings[i].iov_base)
            munmap(kvm.mappings[i].iov_base, kvm.mappings[i].iov_len);
}
