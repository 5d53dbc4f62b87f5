#include "vmm/backend.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/platform/x86.h>
#include <unistd.h>

int backend_open(struct error *error)
{
    int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (kvm >= 0)
        return kvm;
    const char *advice =
        errno == EACCES || errno == EPERM
            ? "Join the group that owns it (sudo usermod -aG kvm $USER) and log in again"
            : "cordon needs KVM: turn on virtualization in the firmware or for the cloud instance, "
              "and give a container the device (--device /dev/kvm)";
    error_set(error, false, "cannot open /dev/kvm: %s. %s; `cordon doctor` says more",
              strerror(errno), advice);
    return -1;
}

/* KVM takes one vendor module at a time. A built-in one that failed is listed too, so PVM leads. */
const char *backend_name(void)
{
    if (access("/sys/module/kvm_pvm", F_OK) == 0)
        return "pvm";
    bool intel = access("/sys/module/kvm_intel", F_OK) == 0;
    bool amd = access("/sys/module/kvm_amd", F_OK) == 0;
    /* __builtin_cpu_is would run cpuid at every exec, and in a cloud instance each one traps. */
    return amd && (!intel || CPU_FEATURE_PRESENT(SVM)) ? "svm" : intel ? "vmx" : "unknown";
}

bool backend_is_hardware(const char *name)
{
    /* Guard: result-backend */
    return strcmp(name, "vmx") == 0 || strcmp(name, "svm") == 0;
}
