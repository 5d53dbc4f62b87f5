/* The list of CPU features, against a KVM that offers everything. */
#include "vmm/cpu.h"

#include "tests/unit/unit.h"

static struct cpu_offer chosen_from_everything(void)
{
    static const uint32_t ranges[] = {0, 0x40000000, 0x80000000};
    struct cpu_offer offer = {0};
    for (size_t range = 0; range < ARRAY_COUNT(ranges); range++)
        for (uint32_t leaf = 0; leaf < 40; leaf++)
            for (uint32_t subleaf = 0; subleaf < 2; subleaf++)
                offer.entries[offer.header.nent++] = (struct kvm_cpuid_entry2){
                    ranges[range] + leaf, subleaf, .eax = ~0U, .ebx = ~0U, .ecx = ~0U, .edx = ~0U};
    features_choose(&offer);
    return offer;
}

static struct kvm_cpuid_entry2 leaf(uint32_t function)
{
    struct cpu_offer offer = chosen_from_everything();
    for (uint32_t i = 0; i < offer.header.nent; i++)
        if (offer.entries[i].function == function && offer.entries[i].index == 0)
            return offer.entries[i];
    return (struct kvm_cpuid_entry2){0};
}

START_TEST(host_kernel_features_are_left_out)
{
    ck_assert(!(leaf(1).ecx & 1U << 5));           /* VMX */
    ck_assert(!(leaf(1).ecx & 1U << 15));          /* the PMU's capabilities */
    ck_assert(!(leaf(1).ecx & 1U << 21));          /* x2APIC */
    ck_assert(!(leaf(7).ebx & 1U << 2));           /* SGX */
    ck_assert(!(leaf(7).ebx & 1U << 25));          /* processor trace */
    ck_assert(!(leaf(0x80000001).ecx & 1U << 2));  /* SVM */
    ck_assert(!(leaf(0x80000001).ecx & 1U << 23)); /* AMD's counters */

    static const uint32_t absent[] = {0xa,        0x12,       0x14,       0x40000000,
                                      0x40000001, 0x8000000a, 0x8000001f, 0x80000022};
    for (size_t i = 0; i < ARRAY_COUNT(absent); i++)
        ck_assert_uint_eq(leaf(absent[i]).eax | leaf(absent[i]).edx, 0);
}
END_TEST

/* The levels of the x86-64 psABI, which programs are compiled for. */
START_TEST(what_programs_use_stays)
{
    ck_assert_uint_eq(leaf(1).edx & 0x07808101, 0x07808101);
    ck_assert_uint_eq(leaf(1).ecx & 0x34d83201, 0x34d83201);
    ck_assert_uint_eq(leaf(7).ebx & 0xd0030128, 0xd0030128);
    ck_assert_uint_eq(leaf(0x80000001).ecx & 0x21, 0x21);
    ck_assert_uint_eq(leaf(0xd).eax & 0xe7, 0xe7);
    ck_assert_uint_eq(leaf(0).eax, 0xd);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, host_kernel_features_are_left_out);
    tcase_add_test(tests, what_programs_use_stays);
}
