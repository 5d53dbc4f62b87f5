/* The probe's x86-64 part, with start.S. */
#include "check/guests/x86_64/cpu.h"

#include "check/guests/probe.h"

#define VECTOR_UNDEFINED  6
#define VECTOR_PROTECTION 13
#define INTERRUPT_GATE    0x8eULL /* present, and for ring 0 */

extern uint64_t idt[512];
extern const char on_exception[];

bool enter_ring_0(const char *code, struct registers *registers);

static void set_gate(size_t vector, const char *code)
{
    uint64_t handler = (uintptr_t)code;
    idt[2 * vector] = (handler & 0xffff) | BOOT_KERNEL_CS << 16 | INTERRUPT_GATE << 40 |
                      (handler >> 16 & 0xffff) << 48;
    idt[2 * vector + 1] = handler >> 32;
}

void set_handler(const char *code)
{
    set_gate(BOOT_INTERRUPT_VECTOR, code);
}

uint64_t read_counter(void)
{
    return __builtin_ia32_rdtsc();
}

/* What each further vCPU has of its own. The stack ends where the structure begins. */
struct cpu_area {
    void (*run)(uint64_t number);
    uint64_t number;
    uint8_t interrupt_stack[1024];
    uint64_t interrupts;
    uint32_t tss[26]; /* words 1 and 2 are the stack of ring 0 */
};

extern const struct boot_note boot_note;
extern const char start_further_cpu[];

static struct cpu_area *area_of(uint64_t number)
{
    return at(MACHINE_RAM_BASE + (12 << 20) + (number + 1) * 16384);
}

volatile uint64_t *interrupts_of(uint64_t number)
{
    return &area_of(number)->interrupts;
}

_Noreturn void further_cpu_main(const struct cpu_area *area);

void further_cpu_main(const struct cpu_area *area)
{
    area->run(area->number);
    for (;;)
        set_timer(TIMER_WAIT, TIMER_NEVER);
}

void start_cpu(uint64_t number, void (*run)(uint64_t number))
{
    struct cpu_area *area = area_of(number);
    uint64_t interrupt_stack_top = (uintptr_t)&area->interrupts;
    area->run = run;
    area->number = number;
    area->tss[1] = (uint32_t)interrupt_stack_top;
    area->tss[2] = (uint32_t)(interrupt_stack_top >> 32);

    struct boot_cpu start = {number, (uintptr_t)start_further_cpu, (uintptr_t)area, boot_note};
    start.note.tss_base = (uintptr_t)area->tss;
    __asm__ volatile("" : : "r"(&start) : "memory");
    *(volatile uint64_t *)at(MACHINE_CPUS_BASE + CPUS_START) = (uintptr_t)&start;
    __asm__ volatile("" : : "r"(&start) : "memory");
}

uint64_t read_spare_register(void)
{
    uint64_t value;
    __asm__ volatile("movq %%xmm7, %0" : "=r"(value));
    return value;
}

void write_spare_register(uint64_t value)
{
    __asm__ volatile("movq %0, %%xmm7" : : "r"(value));
}

bool try_in_ring_0(const char *code, struct registers *registers)
{
    set_gate(VECTOR_UNDEFINED, on_exception);
    set_gate(VECTOR_PROTECTION, on_exception);
    return enter_ring_0(code, registers);
}
