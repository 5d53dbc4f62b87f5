/* The parts of /proc that describe the whole machine. */
#include "guest/fs/cache.h"
#include "guest/fs/fd.h"
#include "guest/fs/notify.h"
#include "guest/fs/synthetic/node.h"
#include "guest/kernel/boot.h"
#include "guest/kernel/load.h"
#include "guest/kernel/random.h"
#include "guest/kernel/scheduler.h"
#include "guest/mm/oom.h"
#include "guest/mm/page.h"
#include "guest/proc/process.h"

#define UUID_SIZE 16

#define QUOTE(tokens)   #tokens
#define TEXT_OF(number) QUOTE(number)

struct census {
    unsigned threads, runnable;
    int last_pid;
};

static struct census take_census(void)
{
    struct census census = {0};
    list_for_each (process, &processes, struct process, link) {
        census.last_pid = MAX(census.last_pid, process->pid);
        census.threads += process->thread_count;
        list_for_each (thread, &process->threads, struct thread, sibling)
            census.runnable += thread->state == THREAD_RUNNABLE;
    }
    return census;
}

/* Of so many vCPUs, which have used that much between them. */
static u64 idle_ticks(const struct usage *usage, unsigned count)
{
    return (MAX(clock_now() * count, usage->cpu_ns) - usage->cpu_ns) / NS_PER_TICK;
}

static void put_times(struct text *out, const struct usage *usage, unsigned count)
{
    text_printf(out, " %lu 0 %lu %lu 0 0 0 0 0 0\n", usage->user_ns / NS_PER_TICK,
                usage_system_ns(usage) / NS_PER_TICK, idle_ticks(usage, count));
}

static void show_stat(struct text *out, const struct subject *subject)
{
    (void)subject;
    struct census census = take_census();
    struct usage total = machine_usage();
    text_printf(out, "cpu ");
    put_times(out, &total, boot.cpus);

    for (unsigned number = 0; number < boot.cpus; number++) {
        struct usage usage = vcpus[number] ? vcpu_usage(vcpus[number]) : (struct usage){0};
        text_printf(out, "cpu%u", number);
        put_times(out, &usage, 1);
    }

    text_printf(out, "intr 0\nctxt %lu\n", total.sleeps + total.preemptions);
    text_printf(out, "btime %lu\nprocesses %d\nprocs_running %u\nprocs_blocked 0\n",
                (clock_wall() - clock_now()) / NS_PER_SECOND, census.last_pid, census.runnable);
}

static void show_uptime(struct text *out, const struct subject *subject)
{
    (void)subject;
    struct usage total = machine_usage();
    u64 up = clock_now() / NS_PER_TICK, idle = idle_ticks(&total, boot.cpus);
    text_printf(out, "%lu.%02lu %lu.%02lu\n", up / 100, up % 100, idle / 100, idle % 100);
}

static void show_loadavg(struct text *out, const struct subject *subject)
{
    (void)subject;
    struct census census = take_census();
    scheduler_charge(); /* which brings the averages up to date */
    for (size_t period = 0; period < LOAD_PERIODS; period++) {
        u64 hundredths = (load_average(period) * 100 + LOAD_ONE / 2) / LOAD_ONE;
        text_printf(out, "%lu.%02lu ", hundredths / 100, hundredths % 100);
    }
    text_printf(out, "%u/%u %d\n", census.runnable, census.threads, census.last_pid);
}

static void show_meminfo(struct text *out, const struct subject *subject)
{
    (void)subject;
    size_t used = pages_total() - pages_free();
    const struct {
        const char *name;
        size_t pages;
    } rows[] = {
        {"MemTotal:", pages_total()},
        {"MemFree:", pages_free()},
        {"MemAvailable:", pages_free() + cache_evictable_pages},
        {"Buffers:", 0},
        {"Cached:", cache_resident_pages},
        {"SwapCached:", 0},
        {"Active:", used - cache_evictable_pages},
        {"Inactive:", cache_evictable_pages},
        {"SwapTotal:", 0},
        {"SwapFree:", 0},
        {"Shmem:", cache_resident_pages - cache_evictable_pages},
        {"Slab:", 0},
        {"SReclaimable:", 0},
    };
    for (size_t i = 0; i < ARRAY_COUNT(rows); i++)
        text_printf(out, "%-16s%8zu kB\n", rows[i].name, rows[i].pages * (PAGE_SIZE / KIB));
}

static void show_vmstat(struct text *out, const struct subject *subject)
{
    (void)subject;
    text_printf(out, "nr_free_pages %zu\nnr_file_pages %zu\n", pages_free(), cache_resident_pages);
    text_printf(out, "pgpgin 0\npgpgout 0\npswpin 0\npswpout 0\npgfault %lu\npgmajfault 0\n",
                machine_usage().faults);
    text_printf(out, "oom_kill %lu\n", oom_kill_count());
}

static void show_self(struct text *out, const struct subject *subject)
{
    (void)subject;
    text_printf(out, "%d", current->process->pid);
}

static void show_thread_self(struct text *out, const struct subject *subject)
{
    (void)subject;
    text_printf(out, "%d/task/%d", current->process->pid, current->tid);
}

static void show_hostname(struct text *out, const struct subject *subject)
{
    (void)subject;
    text_printf(out, "%s\n", host_name());
}

/* Version 4 of RFC 4122. */
static void put_uuid(struct text *out, const u8 bytes[UUID_SIZE])
{
    for (int i = 0; i < UUID_SIZE; i++) {
        int byte = i == 6 ? 0x40 | (bytes[i] & 0xf) : i == 8 ? 0x80 | (bytes[i] & 0x3f) : bytes[i];
        text_printf(out, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", byte);
    }
    text_append(out, "\n", 1);
}

static void show_uuid(struct text *out, const struct subject *subject)
{
    (void)subject;
    u8 bytes[UUID_SIZE];
    random_bytes(bytes, sizeof bytes);
    put_uuid(out, bytes);
}

static void show_boot_id(struct text *out, const struct subject *subject)
{
    (void)subject;
    static u8 bytes[UUID_SIZE];
    static bool chosen;
    if (!chosen)
        random_bytes(bytes, sizeof bytes);
    chosen = true;
    put_uuid(out, bytes);
}

static const struct node random_nodes[] = {
    NODE_SHOW("boot_id", show_boot_id),
    NODE_TEXT("entropy_avail", "256\n"),
    NODE_SHOW("uuid", show_uuid),
    {0},
};

static const struct node kernel_nodes[] = {
    NODE_TEXT("cap_last_cap", TEXT_OF(CAP_LAST_CAP) "\n"),
    NODE_SHOW("hostname", show_hostname),
    NODE_TEXT("ngroups_max", TEXT_OF(GROUPS_MAX) "\n"),
    NODE_TEXT("osrelease", KERNEL_RELEASE "\n"),
    NODE_TEXT("ostype", "Linux\n"),
    NODE_TEXT("pid_max", "4194304\n"),
    NODE_FOLDER("random", random_nodes),
    NODE_TEXT("version", KERNEL_VERSION "\n"),
    {0},
};

static const struct node inotify_nodes[] = {
    NODE_TEXT("max_queued_events", TEXT_OF(NOTIFY_EVENTS_MAX) "\n"),
    NODE_TEXT("max_user_instances", TEXT_OF(FD_MAX) "\n"),
    NODE_TEXT("max_user_watches", "2147483647\n"),
    {0},
};

static const struct node fs_nodes[] = {
    NODE_TEXT("aio-max-nr", "65536\n"),
    NODE_TEXT("dir-notify-enable", "1\n"),
    NODE_TEXT("file-max", "9223372036854775807\n"),
    NODE_FOLDER("inotify", inotify_nodes),
    NODE_TEXT("nr_open", TEXT_OF(FD_MAX) "\n"),
    NODE_TEXT("pipe-max-size", "1048576\n"),
    {0},
};

static const struct node net_core_nodes[] = {
    NODE_TEXT("somaxconn", "4096\n"),
    {0},
};

static const struct node ipv4_nodes[] = {
    NODE_TEXT("ip_local_port_range", "32768\t60999\n"),
    {0},
};

static const struct node net_nodes[] = {
    NODE_FOLDER("core", net_core_nodes),
    NODE_FOLDER("ipv4", ipv4_nodes),
    {0},
};

static const struct node vm_nodes[] = {
    NODE_TEXT("max_map_count", "65530\n"),
    NODE_TEXT("mmap_min_addr", "65536\n"),
    NODE_TEXT("overcommit_memory", "1\n"),
    {0},
};

static const struct node sysctl_nodes[] = {
    NODE_FOLDER("fs", fs_nodes),
    NODE_FOLDER("kernel", kernel_nodes),
    NODE_FOLDER("net", net_nodes),
    NODE_FOLDER("vm", vm_nodes),
    {0},
};

const struct node proc_nodes[] = {
    {"self", S_IFLNK | 0777, .show = show_self},
    {"thread-self", S_IFLNK | 0777, .show = show_thread_self},
    NODE_TEXT("cmdline", "\n"),
    NODE_SHOW("cpuinfo", show_cpuinfo),
    NODE_TEXT("diskstats", ""),
    NODE_TEXT("filesystems",
              "nodev\tsysfs\nnodev\ttmpfs\nnodev\tproc\nnodev\tdevtmpfs\nnodev\tdevpts\n"),
    NODE_SHOW("loadavg", show_loadavg),
    NODE_SHOW("meminfo", show_meminfo),
    NODE_LINK("mounts", "self/mounts"),
    NODE_LINK("net", "self/net"),
    NODE_SHOW("stat", show_stat),
    NODE_TEXT("swaps", "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"),
    NODE_FOLDER("sys", sysctl_nodes),
    NODE_SHOW("uptime", show_uptime),
    NODE_TEXT("version", "Linux version " KERNEL_RELEASE " " KERNEL_VERSION "\n"),
    NODE_SHOW("vmstat", show_vmstat),
    {0},
};
