/* System calls about the machine as a whole. */
#include <linux/sysinfo.h>
#include <linux/utsname.h>

#include "guest/kernel/boot.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/load.h"
#include "guest/kernel/syscall.h"
#include "guest/lib/string.h"
#include "guest/mm/page.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"

static struct new_utsname names = {"Linux",        HOST_NAME,   KERNEL_RELEASE,
                                   KERNEL_VERSION, CPU_MACHINE, "(none)"};

const char *host_name(void)
{
    return names.nodename;
}

static int set_name(char *field, uaddr name, size_t length)
{
    char copy[__NEW_UTS_LEN + 1] = {0};
    if (!capable(CAP_SYS_ADMIN))
        return -EPERM;
    if (length > __NEW_UTS_LEN)
        return -EINVAL;
    if (copy_from_user(copy, name, length))
        return -EFAULT;
    memcpy(field, copy, sizeof copy);
    return 0;
}

SYSCALL(uname, uaddr address)
{
    return copy_to_user(address, &names, sizeof names);
}

SYSCALL(sethostname, uaddr name, unsigned length)
{
    return set_name(names.nodename, name, length);
}

SYSCALL(setdomainname, uaddr name, unsigned length)
{
    return set_name(names.domainname, name, length);
}

SYSCALL(sysinfo, uaddr address)
{
    struct sysinfo info = {
        .uptime = (long)(clock_now() / NS_PER_SECOND),
        .loads = {load_average(0), load_average(1), load_average(2)},
        .totalram = pages_total() * PAGE_SIZE,
        .freeram = pages_free() * PAGE_SIZE,
        .procs = (u16)threads_alive(),
        .mem_unit = 1,
    };
    return copy_to_user(address, &info, sizeof info);
}
