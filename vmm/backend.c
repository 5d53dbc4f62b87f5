#include "vmm/backend.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

static const char *advice_for(int cause)
{
    if (cause == EACCES || cause == EPERM)
        return "Join the group that owns it (sudo usermod -aG kvm $USER) and log in again";
    return "cordon needs KVM: turn on virtualization in the firmware or for the cloud instance, "
           "and give a container the device (--device /dev/kvm)";
}

int backend_open(struct error *error)
{
    int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (kvm < 0)
        error_set(error, false, "cannot open /dev/kvm: %s. %s; `cordon doctor` says more",
                  strerror(errno), advice_for(errno));
    return kvm;
}
