/* The kinds of KVM that an x86-64 host may have. */
#include "vmm/backend.h"

#include <string.h>
#include <sys/platform/x86.h>
#include <unistd.h>

/* KVM takes one vendor module at a time, but a built-in one is listed even if it has failed. */
const char *backend_name(void)
{
    if (access("/sys/module/kvm_pvm", F_OK) == 0)
        return "pvm";

    bool intel = access("/sys/module/kvm_intel", F_OK) == 0;
    bool amd = access("/sys/module/kvm_amd", F_OK) == 0;

    /* __builtin_cpu_is would run cpuid at every exec, and in a cloud instance each one traps. */
    if (amd && (!intel || CPU_FEATURE_PRESENT(SVM)))
        return "svm";
    if (intel)
        return "vmx";
    return "unknown";
}

bool backend_is_hardware(const char *name)
{
    /* Guard: result-backend */
    return strcmp(name, "vmx") == 0 || strcmp(name, "svm") == 0;
}
