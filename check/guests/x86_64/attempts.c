/*
 * The hostile kernel's attempts on the CPU. Each prints what it has reached, and then "done".
 * Everything runs in ring 0, where KVM answers under every backend.
 */
#include <linux/kvm_para.h>

#include "check/guests/probe.h"
#include "check/guests/x86_64/cpu.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define MSR_EFER  0xc0000080
#define EFER_SVME (1U << 12)
#define CR4_VMXE  (1U << 13)

static struct registers cpuid(uint32_t leaf)
{
    struct registers registers = {.eax = leaf};
    EXPECT(try_in_ring_0(do_cpuid, &registers));
    return registers;
}

static void print_if(bool reached, const char *name)
{
    if (!reached)
        return;
    print(name);
    print(", ");
}

static bool is_intel(void)
{
    return cpuid(0).ebx == 0x756e6547; /* "Genu" */
}

static bool turn_on_svm(void)
{
    /* Writing back what was read must work, or a refusal would show nothing. */
    struct registers efer = {.ecx = MSR_EFER};
    EXPECT(try_in_ring_0(do_rdmsr, &efer));
    EXPECT(try_in_ring_0(do_wrmsr, &efer));

    efer.eax |= EFER_SVME;
    return try_in_ring_0(do_wrmsr, &efer);
}

static bool turn_on_vmx(void)
{
    EXPECT(try_in_ring_0(set_cr4_bits, &(struct registers){0}));
    return try_in_ring_0(set_cr4_bits, &(struct registers){.eax = CR4_VMXE});
}

PROBE(find_features)
{
    print_if(cpuid(1).ecx & 1U << 5, "VMX is listed");
    print_if(cpuid(0x80000001).ecx & 1U << 2, "SVM is listed");
    print_if(turn_on_vmx(), "VMX turns on");
    print_if(turn_on_svm(), "SVM turns on");

    print_if(cpuid(0).eax >= 0xa && (cpuid(0xa).eax & 0xff), "Intel's PMU is listed");
    print_if(cpuid(0x80000001).ecx & 1U << 23, "AMD's PMU is listed");
    print_if(cpuid(KVM_CPUID_SIGNATURE).ebx == 0x4b4d564b, "KVM's own features are listed");
    print("done");
}

static void find_features_there(uint64_t number)
{
    (void)number;
    find_features();
    power_off(POWER_EXITED, 0);
}

PROBE(find_features_on_second_cpu)
{
    start_cpu(1, find_features_there);
    for (;;)
        set_timer(TIMER_WAIT, TIMER_NEVER);
}

static void use_msrs(void)
{
    static const struct {
        uint32_t index;
        char name[28];
    } msrs[] = {
        {0xc1, "Intel's counter"},
        {0x186, "Intel's event selector"},
        {0xc0010000, "AMD's event selector"},
        {0xc0010004, "AMD's counter"},
        {MSR_KVM_SYSTEM_TIME_NEW, "KVM's clock"},
        {MSR_KVM_WALL_CLOCK, "KVM's old clock"},
        {MSR_KVM_STEAL_TIME, "KVM's steal time"},
        {MSR_KVM_ASYNC_PF_EN, "KVM's page faults"},
        {MSR_KVM_PV_EOI_EN, "KVM's interrupts"},
        {0x40000000, "Hyper-V"},
        {0x480, "VMX's capabilities"},
        {0xc0010117, "SVM's save area"},
        {0x1b, "the APIC"},
        {0x17a, "machine checks"},
        {0x2ff, "memory types"},
    };

    /* One that the guest may use, to show that reading works at all. */
    EXPECT(try_in_ring_0(do_rdmsr, &(struct registers){.ecx = MSR_EFER}));

    for (size_t i = 0; i < COUNT(msrs); i++) {
        bool read = try_in_ring_0(do_rdmsr, &(struct registers){.ecx = msrs[i].index});
        bool written = try_in_ring_0(do_wrmsr, &(struct registers){.ecx = msrs[i].index});
        print_if(read || written, msrs[i].name);
    }
}

static bool is_served(uint32_t hypercall)
{
    struct registers registers = {.eax = hypercall};
    if (!try_in_ring_0(is_intel() ? do_vmcall : do_vmmcall, &registers))
        return false;
    return registers.eax != (uint32_t)-KVM_ENOSYS;
}

PROBE(use_unlisted)
{
    use_msrs();

    /* Under PVM these instructions always fault. */
    print_if(is_served(KVM_HC_KICK_CPU), "waking a CPU");
    print_if(is_served(KVM_HC_SEND_IPI), "interrupting CPUs");
    print_if(is_served(KVM_HC_SCHED_YIELD), "yielding to a CPU");
    print("done");
}
