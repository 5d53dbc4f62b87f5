/* /sys/devices/system/cpu/cpu0/cache, from cpuid. Numeric libraries size their blocks by it. */
#include <cpuid.h>

#include "guest/fs/synthetic/node.h"

/* Intel's leaf and AMD's, which have the same form. */
#define LEAF_CACHES     4
#define LEAF_CACHES_AMD 0x8000001d

struct cache {
    unsigned type; /* 0 if there is no such cache */
    unsigned level, line_size, ways, sets;
};

static struct cache ask(int index)
{
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    __get_cpuid_count(LEAF_CACHES, (unsigned)index, &eax, &ebx, &ecx, &edx);
    if (!(eax & 0x1f))
        __get_cpuid_count(LEAF_CACHES_AMD, (unsigned)index, &eax, &ebx, &ecx, &edx);

    return (struct cache){
        .type = eax & 3,
        .level = eax >> 5 & 7,
        .line_size = (ebx & 0xfff) + 1,
        .ways = (ebx >> 22) + 1,
        .sets = ecx + 1,
    };
}

static void show_type(struct text *out, const struct subject *subject)
{
    static const char *const names[] = {"", "Data", "Instruction", "Unified"};
    text_printf(out, "%s\n", names[ask(subject->fd).type]);
}

static void show_level(struct text *out, const struct subject *subject)
{
    text_printf(out, "%u\n", ask(subject->fd).level);
}

static void show_line_size(struct text *out, const struct subject *subject)
{
    text_printf(out, "%u\n", ask(subject->fd).line_size);
}

static void show_ways(struct text *out, const struct subject *subject)
{
    text_printf(out, "%u\n", ask(subject->fd).ways);
}

static void show_sets(struct text *out, const struct subject *subject)
{
    text_printf(out, "%u\n", ask(subject->fd).sets);
}

static void show_size(struct text *out, const struct subject *subject)
{
    struct cache cache = ask(subject->fd);
    text_printf(out, "%luK\n", (u64)cache.line_size * cache.ways * cache.sets / KIB);
}

static bool exists(const struct node *node)
{
    return ask(node->index).type != 0;
}

static const struct node figures[] = {
    NODE_SHOW("coherency_line_size", show_line_size),
    NODE_SHOW("level", show_level),
    NODE_SHOW("number_of_sets", show_sets),
    NODE_TEXT("shared_cpu_list", "0\n"),
    NODE_TEXT("shared_cpu_map", "1\n"),
    NODE_SHOW("size", show_size),
    NODE_SHOW("type", show_type),
    NODE_SHOW("ways_of_associativity", show_ways),
    {0},
};

const struct node cache_nodes[] = {
    {"index0", S_IFDIR | 0555, .index = 0, .is_wanted = exists, .children = figures},
    {"index1", S_IFDIR | 0555, .index = 1, .is_wanted = exists, .children = figures},
    {"index2", S_IFDIR | 0555, .index = 2, .is_wanted = exists, .children = figures},
    {"index3", S_IFDIR | 0555, .index = 3, .is_wanted = exists, .children = figures},
    {0},
};
