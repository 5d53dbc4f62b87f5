/* /sys: the one CPU and the one memory node, for the runtimes that count them. */
#include "guest/fs/synthetic/node.h"

static const struct node topology_nodes[] = {
    NODE_TEXT("core_cpus", "1\n"),
    NODE_TEXT("core_cpus_list", "0\n"),
    NODE_TEXT("core_id", "0\n"),
    NODE_TEXT("core_siblings", "1\n"),
    NODE_TEXT("core_siblings_list", "0\n"),
    NODE_TEXT("physical_package_id", "0\n"),
    NODE_TEXT("thread_siblings", "1\n"),
    NODE_TEXT("thread_siblings_list", "0\n"),
    {0},
};

static const struct node cpu0_nodes[] = {
    NODE_FOLDER("cache", cache_nodes),
    NODE_FOLDER("topology", topology_nodes),
    {0},
};

static const struct node cpu_nodes[] = {
    NODE_FOLDER("cpu0", cpu0_nodes),
    NODE_TEXT("kernel_max", "0\n"),
    NODE_TEXT("offline", "\n"),
    NODE_TEXT("online", "0\n"),
    NODE_TEXT("possible", "0\n"),
    NODE_TEXT("present", "0\n"),
    {0},
};

static const struct node node0_nodes[] = {
    NODE_TEXT("cpulist", "0\n"),
    NODE_TEXT("cpumap", "1\n"),
    {0},
};

static const struct node memory_nodes[] = {
    NODE_FOLDER("node0", node0_nodes),
    NODE_TEXT("online", "0\n"),
    NODE_TEXT("possible", "0\n"),
    {0},
};

static const struct node system_nodes[] = {
    NODE_FOLDER("cpu", cpu_nodes),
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
