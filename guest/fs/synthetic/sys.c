/* /sys: the vCPUs, as the cores of one package, and the one memory node. Runtimes count them. */
#include "guest/fs/synthetic/node.h"
#include "guest/kernel/vcpu.h"

#define MASK_GROUP_BITS 32

void put_cpu_mask(struct text *out, u64 set)
{
    /* Linux writes as many digits as the machine's CPUs need, in groups of eight. */
    for (unsigned digit = (boot.cpus + 3) / 4; digit--;) {
        bool ends_group = digit && digit * 4 % MASK_GROUP_BITS == 0;
        text_printf(out, "%lx%s", set >> digit * 4 & 0xf, ends_group ? "," : "");
    }
    text_append(out, "\n", 1);
}

void put_cpu_list(struct text *out, u64 set)
{
    while (set) {
        unsigned first = vcpus_lowest(set), last = first;
        for (set &= set - 1; set && vcpus_lowest(set) == last + 1; set &= set - 1)
            last++;

        text_printf(out, "%u", first);
        if (last > first)
            text_printf(out, "-%u", last);
        text_append(out, set ? "," : "\n", 1);
    }
}

static void show_all_mask(struct text *out, const struct subject *subject)
{
    (void)subject;
    put_cpu_mask(out, vcpus_all());
}

static void show_all_list(struct text *out, const struct subject *subject)
{
    (void)subject;
    put_cpu_list(out, vcpus_all());
}

static void show_highest(struct text *out, const struct subject *subject)
{
    (void)subject;
    text_printf(out, "%u\n", boot.cpus - 1);
}

/* Below cpuN, the subject's `fd` is N. */
static void show_own_mask(struct text *out, const struct subject *subject)
{
    put_cpu_mask(out, 1UL << subject->fd);
}

static void show_own_number(struct text *out, const struct subject *subject)
{
    text_printf(out, "%d\n", subject->fd);
}

static int next_cpu(const struct subject *subject, int from)
{
    (void)subject;
    return from < (int)boot.cpus ? from : -1;
}

static const struct node topology_nodes[] = {
    NODE_SHOW("core_cpus", show_own_mask),
    NODE_SHOW("core_cpus_list", show_own_number),
    NODE_SHOW("core_id", show_own_number),
    NODE_SHOW("core_siblings", show_all_mask),
    NODE_SHOW("core_siblings_list", show_all_list),
    NODE_TEXT("physical_package_id", "0\n"),
    NODE_SHOW("thread_siblings", show_own_mask),
    NODE_SHOW("thread_siblings_list", show_own_number),
    {0},
};

static const struct node one_cpu_nodes[] = {
    NODE_FOLDER("cache", cache_nodes),
    NODE_FOLDER("topology", topology_nodes),
    {0},
};

static const struct node one_cpu = {NULL, S_IFDIR | 0555, .prefix = "cpu",
                                    .children = one_cpu_nodes};

static const struct node cpu_nodes[] = {
    NODE_SHOW("kernel_max", show_highest), NODE_TEXT("offline", "\n"),
    NODE_SHOW("online", show_all_list),    NODE_SHOW("possible", show_all_list),
    NODE_SHOW("present", show_all_list),   {0},
};

static const struct node node0_nodes[] = {
    NODE_SHOW("cpulist", show_all_list),
    NODE_SHOW("cpumap", show_all_mask),
    {0},
};

static const struct node memory_nodes[] = {
    NODE_FOLDER("node0", node0_nodes),
    NODE_TEXT("online", "0\n"),
    NODE_TEXT("possible", "0\n"),
    {0},
};

static const struct node system_nodes[] = {
    {"cpu", S_IFDIR | 0555, .children = cpu_nodes, .numbered = &one_cpu, .next_number = next_cpu},
    NODE_FOLDER("node", memory_nodes),
    {0},
};

static const struct node devices_nodes[] = {
    NODE_FOLDER("system", system_nodes),
    {0},
};

static const struct node fs_nodes[] = {
    NODE_FOLDER("cgroup", NULL),
    {0},
};

const struct node sys_nodes[] = {
    NODE_FOLDER("block", NULL),  NODE_FOLDER("class", NULL),  NODE_FOLDER("devices", devices_nodes),
    NODE_FOLDER("fs", fs_nodes), NODE_FOLDER("kernel", NULL), {0},
};
