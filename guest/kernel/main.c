/* From the first instruction to the program's. */
#include "guest/abi/machine.h"
#include "guest/fs/fs.h"
#include "guest/ipc/ipc.h"
#include "guest/kernel/boot.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/power.h"
#include "guest/kernel/random.h"
#include "guest/kernel/syscall.h"
#include "guest/kernel/vcpu.h"
#include "guest/lib/string.h"
#include "guest/mm/page.h"
#include "guest/proc/exec.h"
#include "guest/proc/lifecycle.h"

_Noreturn void kernel_main(u64 device_tree);

static const char *describe(int error)
{
    switch (-error) {
    case ENOENT:
        return "it, or the interpreter that it names, is not in the image";
    case EACCES:
        return "it is not an executable file";
    case ENOEXEC:
        return "it is neither an " CPU_NAME_FOR_USERS " Linux program nor a #! script";
    case E2BIG:
        return "its arguments and environment are too long";
    case ELOOP:
        return "too many links or interpreters lead to it";
    default:
        return "it could not be loaded";
    }
}

static void become_user(const struct boot_user *user)
{
    struct credentials *credentials = &current->process->credentials;
    const struct ids root = credentials->user;
    u32 group = user->groups[0];

    credentials->user = (struct ids){user->id, user->id, user->id, user->id};
    credentials->group = (struct ids){group, group, group, group};
    credentials->group_count = user->group_count;
    memcpy(credentials->groups, user->groups, user->group_count * sizeof group);
    capabilities_follow_user(credentials, &root);
}

static void start_program(void)
{
    if (boot.workdir && fs_change_directory(boot.workdir)) {
        note("cannot enter workdir %s: it is not a folder in the image or a grant", boot.workdir);
        power_off(POWER_CANNOT_RUN, 0);
    }

    if (boot.user.group_count > 0)
        become_user(&boot.user);
    int error = exec_first_program();
    if (error) {
        note("cannot run %s: %s", boot.program, describe(error));
        power_off(error == -ENOENT ? POWER_MISSING : POWER_CANNOT_RUN, 0);
    }
}

void kernel_main(u64 device_tree)
{
    vcpu_init_first();
    boot_read(kernel_address(device_tree));
    clock_init();
    random_seed(boot.seed);
    pages_init(boot.first_free, boot.ram_end);
    boot_add_devices();
    syscalls_init();
    fs_init(process_create_first());
    ipc_init();
    start_program();
    return_to_application();
}
