/*
 * Setting up a vCPU, which a guest can cause by starting one. KVM offers up to two leaves here.
 *
 * Unwind: 3 find_allowed.0:40
 */
#include "tests/proofs/models/error.h"
#include "tests/proofs/models/kvm.h"

#include "vmm/x86_64/features.c"

#define LEAF_HYPERVISOR 0x40000000
#define BIT_VMX         (1U << 5)
#define BIT_SVM         (1U << 2)

static struct cpu_offer offer;

static void see_request(unsigned long request, void *argument)
{
    for (uint32_t i = 0; request == KVM_SET_CPUID2 && i < offer.header.nent; i++) {
        struct kvm_cpuid_entry2 entry = offer.entries[i];
        CLAIM(entry.function >> 8 != LEAF_HYPERVISOR >> 8, "no paravirtual leaf is offered");
        CLAIM(!(entry.function == CPUID_FEATURES && entry.ecx & BIT_VMX) &&
                  !(entry.function == CPUID_EXTENDED_FEATURES && entry.ecx & BIT_SVM),
              "nor is nested virtualization");
    }
}

/*
 * Whatever KVM offers, the guest is not offered the parts of KVM that it must not reach.
 *
 * Without: `features_choose(offer);`
 */
void prove_set_up(void)
{
    offer.header.nent = any_up_to(2);
    offer.entries[0] = ANY(struct kvm_cpuid_entry2);
    offer.entries[1] = ANY(struct kvm_cpuid_entry2);
    struct vcpu vcpu;
    struct error error;

    cpu_set_up(&vcpu, &offer, &error);

    PROBE("it returns");
}
