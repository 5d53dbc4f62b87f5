#include "guest/ipc/ipc.h"

#include "guest/ipc/host_signals.h"
#include "guest/ipc/sysv/sysv.h"
#include "guest/ipc/tty.h"
#include "guest/net/net.h"
#include "guest/proc/process.h"

void ipc_init(void)
{
    console_init();
    net_init();
    host_signals_init();
}

void ipc_exit(struct process *process)
{
    if (process->tty && process->pid == process->session)
        tty_leader_leaves(process);
    process->tty = NULL;
    semaphores_undo(process);
    segments_sweep();
}

void ipc_drain(void)
{
    console_drain();
    net_drain();
}
