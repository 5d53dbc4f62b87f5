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

bool try_in_ring_0(const char *code, struct registers *registers)
{
    set_gate(VECTOR_UNDEFINED, on_exception);
    set_gate(VECTOR_PROTECTION, on_exception);
    return enter_ring_0(code, registers);
}
