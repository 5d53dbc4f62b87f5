/*
 * What the guest's CPU has. KVM can offer far more than a task needs, and some of it is thousands
 * of lines of the host's kernel that a hostile guest could then reach: nested virtualization, the
 * performance counters, and KVM's paravirtual clocks and calls.
 *
 * So the guest gets a list, and nothing that is not on it. The list has the instructions that
 * programs use, and the little of the system's side that long mode and paging need.
 *
 * To hide a feature from cpuid does not always take it away, since a guest can use what it was not
 * told of. Each is therefore turned off in KVM as well:
 *
 *   nested virtualization   KVM refuses CR4.VMXE and EFER.SVME unless the list has VMX or SVM
 *   performance counters    the VM is made without them, and their MSRs are refused
 *   paravirtual features    KVM is told to hold the guest to the list, and their MSRs are refused
 *
 * Under PVM, cpuid in ring 3 runs on the host's CPU and shows its features. What KVM then permits
 * still goes by the list.
 */
#include <cpuid.h>
#include <string.h>
#include <sys/ioctl.h>

#include "vmm/cpu.h"
#include "vmm/x86_64/registers.h"

#define XCR0_WANTED 0xe7 /* x87, SSE, AVX, and the three parts of AVX-512 */

/* The name is for the reader. It is the one in /proc/cpuinfo, where that has one. */
#define BIT(number, name) (1U << (number))
#define ALL               UINT32_MAX
#define EVERY_SUBLEAF     UINT32_MAX

/* AMD repeats these in its extended leaf. */
#define FEATURES_OF_EVERY_CPU                                                                      \
    (BIT(0, fpu) | BIT(2, de) | BIT(3, pse) | BIT(4, tsc) | BIT(5, msr) | BIT(6, pae) |            \
     BIT(8, cx8) | BIT(13, pge) | BIT(15, cmov) | BIT(16, pat) | BIT(23, mmx) | BIT(24, fxsr))

/* The bits of a leaf that may pass. A leaf that is not listed reads as zeros. */
struct allowed_leaf {
    uint32_t function, subleaf;
    uint32_t eax, ebx, ecx, edx;
};

/* Intel SDM volume 2A, "CPUID", and AMD APM volume 3, appendix E. */
/* clang-format off */
static const struct allowed_leaf allowed[] = {
    /* The vendor and the highest leaf, the name, the caches and the widths of addresses. */
    {CPUID_VENDOR,          EVERY_SUBLEAF, ALL, ALL, ALL, ALL},
    {CPUID_CACHE_CODES,     EVERY_SUBLEAF, ALL, ALL, ALL, ALL},
    {CPUID_CACHES,          EVERY_SUBLEAF, ALL, ALL, ALL, ALL},
    {CPUID_EXTENDED_VENDOR, EVERY_SUBLEAF, ALL, ALL, ALL, ALL},
    {CPUID_NAME,            EVERY_SUBLEAF, ALL, ALL, ALL, ALL},
    {CPUID_NAME + 1,        EVERY_SUBLEAF, ALL, ALL, ALL, ALL},
    {CPUID_NAME + 2,        EVERY_SUBLEAF, ALL, ALL, ALL, ALL},
    {CPUID_AMD_L1_CACHE,    EVERY_SUBLEAF, ALL, ALL, ALL, ALL},
    {CPUID_AMD_L2_CACHE,    EVERY_SUBLEAF, ALL, ALL, ALL, ALL},
    {CPUID_AMD_CACHES,      EVERY_SUBLEAF, ALL, ALL, ALL, ALL},
    {CPUID_ADDRESS_WIDTHS,  EVERY_SUBLEAF, .eax = ALL, .ebx = BIT(0, clzero) | BIT(2, xsaveerptr)},
    {CPUID_POWER,           EVERY_SUBLEAF, .edx = BIT(8, constant_tsc)},

    {CPUID_FEATURES, EVERY_SUBLEAF,
     .eax = ALL,    /* the model */
     .ebx = 0xffff, /* the size of a cache line, but not which of the host's cores KVM asked */
     .ecx = BIT(0, sse3) | BIT(1, pclmulqdq) | BIT(9, ssse3) | BIT(12, fma) | BIT(13, cx16) |
            BIT(19, sse4_1) | BIT(20, sse4_2) | BIT(22, movbe) | BIT(23, popcnt) | BIT(25, aes) |
            BIT(26, xsave) | BIT(28, avx) | BIT(29, f16c) | BIT(30, rdrand) | BIT(31, hypervisor),
     .edx = FEATURES_OF_EVERY_CPU | BIT(19, clflush) | BIT(25, sse) | BIT(26, sse2)},

    {CPUID_MORE_FEATURES, 0,
     .eax = ALL, /* the highest subleaf */
     .ebx = BIT(0, fsgsbase) | BIT(3, bmi1) | BIT(4, hle) | BIT(5, avx2) | BIT(6, fdp_excptn_only) |
            BIT(7, smep) | BIT(8, bmi2) | BIT(9, erms) | BIT(11, rtm) | BIT(13, zero_fcs_fds) |
            BIT(16, avx512f) | BIT(17, avx512dq) | BIT(18, rdseed) | BIT(19, adx) | BIT(20, smap) |
            BIT(21, avx512ifma) | BIT(23, clflushopt) | BIT(24, clwb) | BIT(26, avx512pf) |
            BIT(27, avx512er) | BIT(28, avx512cd) | BIT(29, sha_ni) | BIT(30, avx512bw) |
            BIT(31, avx512vl),
     .ecx = BIT(1, avx512vbmi) | BIT(5, waitpkg) | BIT(6, avx512_vbmi2) | BIT(8, gfni) |
            BIT(9, vaes) | BIT(10, vpclmulqdq) | BIT(11, avx512_vnni) | BIT(12, avx512_bitalg) |
            BIT(14, avx512_vpopcntdq) | BIT(22, rdpid) | BIT(25, cldemote) | BIT(27, movdiri) |
            BIT(28, movdir64b),
     .edx = BIT(2, avx512_4vnniw) | BIT(3, avx512_4fmaps) | BIT(4, fsrm) |
            BIT(8, avx512_vp2intersect) | BIT(14, serialize) | BIT(16, tsxldtrk) |
            BIT(23, avx512_fp16)},

    {CPUID_MORE_FEATURES, 1,
     .eax = BIT(0, sha512) | BIT(1, sm3) | BIT(2, sm4) | BIT(4, avx_vnni) | BIT(5, avx512_bf16) |
            BIT(7, cmpccxadd) | BIT(10, fzrm) | BIT(11, fsrs) | BIT(12, fsrc) | BIT(23, avx_ifma),
     .edx = BIT(4, avx_vnni_int8) | BIT(5, avx_ne_convert) | BIT(10, avx_vnni_int16) |
            BIT(14, prefetchiti)},

    /*
     * The kinds of register state, and where each is saved. Those of MPX and of protection keys are
     * not turned on, but a stored checkpoint may name them, and KVM refuses it unless they are here.
     */
    {CPUID_XSAVE, 0, .eax = 0x2ff, .ebx = ALL, .ecx = ALL},
    {CPUID_XSAVE, 1, .eax = BIT(0, xsaveopt) | BIT(1, xsavec) | BIT(2, xgetbv1), .ebx = ALL},
    {CPUID_XSAVE, EVERY_SUBLEAF, ALL, ALL, ALL, ALL},

    {CPUID_EXTENDED_FEATURES, EVERY_SUBLEAF,
     .eax = ALL, /* the model again */
     .ecx = BIT(0, lahf_lm) | BIT(5, abm) | BIT(6, sse4a) | BIT(7, misalignsse) |
            BIT(8, prefetchw) | BIT(11, xop) | BIT(16, fma4) | BIT(21, tbm),
     .edx = FEATURES_OF_EVERY_CPU | BIT(11, syscall) | BIT(20, nx) | BIT(22, mmxext) |
            BIT(26, pdpe1gb) | BIT(27, rdtscp) | BIT(29, lm)},
};
/* clang-format on */

/* The first line of the list that matches, or NULL. */
static const struct allowed_leaf *find_allowed(const struct kvm_cpuid_entry2 *entry)
{
    for (size_t i = 0; i < ARRAY_COUNT(allowed); i++) {
        const struct allowed_leaf *leaf = &allowed[i];
        bool is_subleaf = leaf->subleaf == EVERY_SUBLEAF || leaf->subleaf == entry->index;
        if (leaf->function == entry->function && is_subleaf)
            return leaf;
    }
    return NULL;
}

void features_choose(struct cpu_offer *offer)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < offer->header.nent; i++) {
        struct kvm_cpuid_entry2 entry = offer->entries[i];
        const struct allowed_leaf *leaf = find_allowed(&entry);
        if (!leaf)
            continue;

        entry.eax &= leaf->eax;
        entry.ebx &= leaf->ebx;
        entry.ecx &= leaf->ecx;
        entry.edx &= leaf->edx;

        /* These two give the highest leaf of their range. */
        if (entry.function == CPUID_VENDOR)
            entry.eax = MIN(entry.eax, CPUID_XSAVE);
        if (entry.function == CPUID_EXTENDED_VENDOR)
            entry.eax = MIN(entry.eax, CPUID_AMD_CACHES);

        offer->entries[kept++] = entry;
    }
    offer->header.nent = kept;
}

bool cpu_restrict_vm(const struct vm *vm, struct error *error)
{
    /*
     * KVM refuses this if it gives no VM a PMU, or is older than Linux 5.18. Either way the guest
     * cannot start a counter, for that takes an MSR.
     */
    struct kvm_enable_cap no_pmu = {.cap = KVM_CAP_PMU_CAPABILITY, .args = {KVM_PMU_CAP_DISABLE}};
    ioctl(vm->fd, KVM_ENABLE_CAP, &no_pmu);

    /*
     * The guest may use the MSRs that a checkpoint keeps. Any other faults, before KVM's code for
     * it.
     *
     * KVM waits here for the VM's readers to finish. That takes 40 us on a new VM, but 4 ms just
     * after RAM has been attached, so it must come first.
     */
    static const struct {
        uint32_t first, count;
    } ranges[] = {
        {MSR_PAT, 1},
        {MSR_EFER, 3}, /* with STAR and LSTAR */
        {MSR_SFMASK, 1},
        {MSR_FS_BASE, 3}, /* with GS_BASE and KERNEL_GS_BASE */
    };
    uint64_t all_of_range = UINT64_MAX; /* a bit for each MSR, which KVM reads in whole words */

    struct kvm_msr_filter filter = {.flags = KVM_MSR_FILTER_DEFAULT_DENY};
    for (size_t i = 0; i < ARRAY_COUNT(ranges); i++) {
        filter.ranges[i] = (struct kvm_msr_filter_range){
            .flags = KVM_MSR_FILTER_READ | KVM_MSR_FILTER_WRITE,
            .base = ranges[i].first,
            .nmsrs = ranges[i].count,
            .bitmap = (uint8_t *)&all_of_range,
        };
    }

    /* Guard: msr-filter */
    if (ioctl(vm->fd, KVM_X86_SET_MSR_FILTER, &filter) != 0)
        return fail_errno(error, "KVM cannot filter the guest's MSRs (cordon needs Linux 5.10)");
    return true;
}

bool cpu_ask_kvm(int kvm, struct cpu_offer *offer, struct error *error)
{
    offer->header.nent = ARRAY_COUNT(offer->entries);
    if (ioctl(kvm, KVM_GET_SUPPORTED_CPUID, offer) != 0)
        return fail_errno(error, "KVM does not list the CPU's features");
    return true;
}

/*
 * Turns on the vector registers, and returns whether the CPU has XSAVE to do that with.
 *
 * It goes by the kinds of state that are offered, not by the XSAVE feature bit. PVM leaves that bit
 * out and shows the guest the host's features, but hides AVX from programs unless CR4 has OSXSAVE.
 */
static bool enable_vector_state(const struct vcpu *vcpu, const struct cpu_offer *offer)
{
    uint64_t offered = 0;
    for (uint32_t i = 0; i < offer->header.nent; i++)
        if (offer->entries[i].function == CPUID_XSAVE && offer->entries[i].index == 0)
            offered = offer->entries[i].eax;

    struct kvm_xcrs xcrs = {.nr_xcrs = 1, .xcrs[0].value = offered & XCR0_WANTED};
    if (!xcrs.xcrs[0].value)
        return false;
    return ioctl(vcpu->fd, KVM_SET_XCRS, &xcrs) == 0;
}

bool cpu_set_up(struct vcpu *vcpu, struct cpu_offer *offer, struct error *error)
{
    /* Guard: feature-list */
    features_choose(offer);
    if (ioctl(vcpu->fd, KVM_SET_CPUID2, offer) != 0)
        return fail_errno(error, "KVM cannot set the guest's CPU features");

    /* Without this, KVM serves its paravirtual calls and MSRs whether they are listed or not. */
    struct kvm_enable_cap enforce = {.cap = KVM_CAP_ENFORCE_PV_FEATURE_CPUID, .args = {1}};
    if (ioctl(vcpu->fd, KVM_ENABLE_CAP, &enforce) != 0)
        return fail_errno(error, "KVM cannot turn off its paravirtual features");

    vcpu->has_xsave = enable_vector_state(vcpu, offer);

    int khz = ioctl(vcpu->fd, KVM_GET_TSC_KHZ, 0);
    if (khz <= 0)
        return fail(error, "KVM does not know the rate of this CPU's cycle counter");
    vcpu->counter_khz = (uint64_t)khz;
    return true;
}

struct leaf {
    uint32_t eax, ebx, ecx, edx;
};

static struct leaf ask_host(uint32_t function)
{
    struct leaf leaf;
    __cpuid_count(function, 0, leaf.eax, leaf.ebx, leaf.ecx, leaf.edx);
    return leaf;
}

/*
 * It asks the host's CPU, and not the list that the guest is offered. Under PVM a guest sees the
 * host's features whatever the list says, and a change to the list must not strand checkpoints.
 */
struct digest cpu_features(const char *backend)
{
    struct {
        struct leaf basic, more, xsave, extended;
        char backend[16];
    } host = {
        .basic = ask_host(CPUID_FEATURES),
        .more = ask_host(CPUID_MORE_FEATURES),
        .xsave = ask_host(CPUID_XSAVE),
        .extended = ask_host(CPUID_EXTENDED_FEATURES),
    };
    memcpy(host.backend, backend, strnlen(backend, sizeof host.backend));

    /* These are no features. */
    host.basic.eax = 0;    /* the model */
    host.extended.eax = 0; /* the model again */
    host.basic.ebx = 0;    /* the core's own number */
    host.more.edx = 0;     /* the mitigations that microcode adds */
    return sha256_of(&host, sizeof host);
}
