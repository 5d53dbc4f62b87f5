/* /sys/devices/system/cpu/cpuN/cache, from cpuid. Numeric libraries size their blocks by it. */
#include <cpuid.h>

#include "guest/fs/synthetic/node.h"
#include "guest/kernel/vcpu.h"

/* Intel's leaf and AMD's, which have the same form. */
#define LEAF_CACHES     4
#define LEAF_CACHES_AMD 0x8000001d

/* AMD's older leaves, which are all that some virtual CPUs have. AMD's manual, volume 3, §E.4. */
#define LEAF_FIRST_LEVEL  0x80000005
#define LEAF_OUTER_LEVELS 0x80000006

enum {
    DATA = 1,
    INSTRUCTION,
    UNIFIED
};

struct cache {
    unsigned type; /* 0 if there is no such cache */
    unsigned level, line_size, ways, sets;
};

static struct cache ask_leaf(unsigned leaf, int index)
{
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    __get_cpuid_count(leaf, (unsigned)index, &eax, &ebx, &ecx, &edx);

    return (struct cache){
        .type = eax & 3,
        .level = eax >> 5 & 7,
        .line_size = (ebx & 0xfff) + 1,
        .ways = (ebx >> 22) + 1,
        .sets = ecx + 1,
    };
}

static struct cache from_size(unsigned type, unsigned level, unsigned kib, unsigned ways,
                              unsigned line_size)
{
    if (!kib || !ways || !line_size)
        return (struct cache){0};
    return (struct cache){type, level, line_size, ways, (unsigned)(kib * KIB / ways / line_size)};
}

static struct cache ask_older_leaves(int index)
{
    /* The outer levels give their ways in a code. Those that stand for no number are 0 here. */
    static const u8 ways[16] = {0, 1, 2, 3, 4, 6, 8, 0, 16, 0, 32, 48, 64, 96, 128, 0};

    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    __get_cpuid(index < 2 ? LEAF_FIRST_LEVEL : LEAF_OUTER_LEVELS, &eax, &ebx, &ecx, &edx);

    switch (index) {
    case 0:
        return from_size(DATA, 1, ecx >> 24, ecx >> 16 & 0xff, ecx & 0xff);
    case 1:
        return from_size(INSTRUCTION, 1, edx >> 24, edx >> 16 & 0xff, edx & 0xff);
    case 2:
        return from_size(UNIFIED, 2, ecx >> 16, ways[ecx >> 12 & 0xf], ecx & 0xff);
    default:
        return from_size(UNIFIED, 3, (edx >> 18) * 512, ways[edx >> 12 & 0xf], edx & 0xff);
    }
}

static struct cache ask(int index)
{
    if (ask_leaf(LEAF_CACHES, 0).type)
        return ask_leaf(LEAF_CACHES, index);
    if (ask_leaf(LEAF_CACHES_AMD, 0).type)
        return ask_leaf(LEAF_CACHES_AMD, index);
    return ask_older_leaves(index);
}

/* A subject's `fd` is the vCPU's number, plus VCPUS_MAX times the cache's. */
static struct cache cache_of(const struct subject *subject)
{
    return ask(subject->fd / VCPUS_MAX);
}

/* The vCPUs are shown as the cores of one package, which share the third level. */
static u64 sharers(const struct subject *subject)
{
    return cache_of(subject).level >= 3 ? vcpus_all() : 1UL << subject->fd % VCPUS_MAX;
}

static void show_sharers_list(struct text *out, const struct subject *subject)
{
    put_cpu_list(out, sharers(subject));
}

static void show_sharers_mask(struct text *out, const struct subject *subject)
{
    put_cpu_mask(out, sharers(subject));
}

static void show_type(struct text *out, const struct subject *subject)
{
    static const char *const names[] = {"", "Data", "Instruction", "Unified"};
    text_printf(out, "%s\n", names[cache_of(subject).type]);
}

static void show_level(struct text *out, const struct subject *subject)
{
    text_printf(out, "%u\n", cache_of(subject).level);
}

static void show_line_size(struct text *out, const struct subject *subject)
{
    text_printf(out, "%u\n", cache_of(subject).line_size);
}

static void show_ways(struct text *out, const struct subject *subject)
{
    text_printf(out, "%u\n", cache_of(subject).ways);
}

static void show_sets(struct text *out, const struct subject *subject)
{
    text_printf(out, "%u\n", cache_of(subject).sets);
}

static void show_size(struct text *out, const struct subject *subject)
{
    struct cache cache = cache_of(subject);
    text_printf(out, "%luK\n", (u64)cache.line_size * cache.ways * cache.sets / KIB);
}

static bool exists(const struct node *node)
{
    return ask(node->index / VCPUS_MAX).type != 0;
}

static const struct node figures[] = {
    NODE_SHOW("coherency_line_size", show_line_size),
    NODE_SHOW("level", show_level),
    NODE_SHOW("number_of_sets", show_sets),
    NODE_SHOW("shared_cpu_list", show_sharers_list),
    NODE_SHOW("shared_cpu_map", show_sharers_mask),
    NODE_SHOW("size", show_size),
    NODE_SHOW("type", show_type),
    NODE_SHOW("ways_of_associativity", show_ways),
    {0},
};

const struct node cache_nodes[] = {
    {"index0", S_IFDIR | 0555, .index = 0 * VCPUS_MAX, .is_wanted = exists, .children = figures},
    {"index1", S_IFDIR | 0555, .index = 1 * VCPUS_MAX, .is_wanted = exists, .children = figures},
    {"index2", S_IFDIR | 0555, .index = 2 * VCPUS_MAX, .is_wanted = exists, .children = figures},
    {"index3", S_IFDIR | 0555, .index = 3 * VCPUS_MAX, .is_wanted = exists, .children = figures},
    {0},
};
