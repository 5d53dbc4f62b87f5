/* Processes and their threads. */
#pragma once

#include <linux/capability.h>
#include <linux/resource.h>

#include "guest/kernel/registers.h"
#include "guest/kernel/vcpu.h"
#include "guest/proc/screen.h"
#include "guest/proc/signal.h"
#include "guest/proc/usage.h"

struct fd_table;
struct file;
struct fs_context;
struct space;
struct tracee;
struct tty;
struct vcpu;

#define THREAD_NAME_SIZE 16
#define GROUPS_MAX       64

struct ids {
    u32 real, effective, saved, fs;
};

#define ALL_CAPABILITIES ((2UL << CAP_LAST_CAP) - 1)

struct capabilities {
    u64 effective, permitted, inheritable, ambient;
    u64 withheld; /* those that are not in the bounding set */
    bool kept;    /* through setuid */
};

struct credentials {
    struct capabilities capabilities;
    struct ids user, group;
    u32 groups[GROUPS_MAX];
    unsigned group_count;
};

enum thread_state {
    THREAD_RUNNABLE,
    THREAD_SLEEPING,
    THREAD_STOPPED, /* runnable, but for its process being stopped */
};

struct thread {
    struct arch_thread arch;
    int tid;
    char name[THREAD_NAME_SIZE];
    struct process *process;
    struct link sibling; /* in process->threads */
    struct link run_link;
    struct vcpu *vcpu; /* where it runs or last ran; NULL if it never has */
    u64 affinity;
    enum thread_state state;
    bool doomed;           /* exits instead of returning to the application */
    struct usage usage;    /* up to the last switch; see thread_usage */
    struct tracee *tracee; /* NULL unless it is traced */
    struct screen screen;

    u64 blocked, saved_blocked;
    bool restore_blocked;
    struct signal_queue signals;
    stack_t alternate_stack;

    i64 call;              /* the number of the system call that it is in, or -1 */
    bool call_is_repeated; /* after a stop for its tracer; see call_deadline */
    u64 call_deadline;

    uaddr clear_tid, robust_list;
    struct thread *vfork_parent; /* who sleeps until this thread execs or exits */
    bool awaits_vfork;
    void *stack;
};

struct process {
    int pid, group, session;
    struct process *parent; /* NULL for the first, and for orphans */
    struct link link;       /* in `processes` */
    struct list threads;
    unsigned thread_count;

    /* All NULL in a zombie. */
    struct space *space;
    struct fd_table *fds;
    struct fs_context *fs;
    struct file *executable;

    struct tty *tty; /* the controlling terminal; inherited, and holds no reference */
    struct credentials credentials;
    struct rlimit64 limits[RLIM_NLIMITS];
    char name[THREAD_NAME_SIZE];
    int nice, policy;
    int oom_adjustment, least_oom_adjustment; /* the latter without CAP_SYS_RESOURCE */
    u16 io_priority;
    u32 personality;
    bool has_execed, no_new_privileges, undumpable, subreaper;
    int exit_signal, parent_death_signal;

    struct signal_action actions[SIGNAL_COUNT];
    struct signal_queue signals;
    struct list timers;

    bool stopped, exiting, zombie;
    bool is_confined;         /* see scheduler_confine */
    bool unreported;          /* wait has not yet seen wait_status */
    int wait_status;          /* of the last stop, continuation or exit */
    struct wait_queue events; /* woken when it exits, loses a thread, or a child changes state */
    u64 start_ns;
    struct usage usage, children_usage;
    size_t peak_pages, children_peak_pages;
};

extern struct thread *current; /* private to each vCPU */
extern struct list processes;

/* NULL if there is none. A zombie is still found. */
struct process *process_find(int pid);
struct thread *thread_find(int tid);

bool credentials_in_group(const struct credentials *credentials, u32 group);
/* Whether the current process has a CAP_*. */
bool capable(int capability);
/* The name that sethostname last set. */
const char *host_name(void);
