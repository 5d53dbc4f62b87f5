/* /proc/cpuinfo, from cpuid. */
#include <cpuid.h>

#include "guest/fs/synthetic/node.h"
#include "guest/kernel/boot.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"

#define LEAF_EXTENDED 0x80000001
#define LEAF_BRAND    0x80000002

enum cpuid_register {
    EAX,
    EBX,
    ECX,
    EDX,
};

/* Linux's names for the bits from 0 up, with "-" for those that no application can use. */
static const struct {
    u32 leaf;
    enum cpuid_register which;
    const char *names;
} features[] = {
    {1, EDX, "fpu - - - tsc - - - cx8 - - - - - - cmov - - - clflush - - - mmx fxsr sse sse2"},
    {LEAF_EXTENDED, EDX,
     "- - - - - - - - - - - syscall - - - - - - - - nx - - - - - - rdtscp - lm"},
    {1, ECX,
     "pni pclmulqdq - - - - - - - ssse3 - - fma cx16 - - - - - sse4_1 sse4_2 - movbe popcnt - aes "
     "xsave - avx f16c rdrand hypervisor"},
    {LEAF_EXTENDED, ECX, "lahf_lm - - - - abm sse4a - 3dnowprefetch"},
    {7, EBX,
     "fsgsbase - - bmi1 - avx2 - - bmi2 erms - - - - - - avx512f avx512dq rdseed adx - avx512ifma "
     "- clflushopt clwb - - - avx512cd sha_ni avx512bw avx512vl"},
    {7, ECX,
     "- avx512vbmi - - - - avx512_vbmi2 - gfni vaes vpclmulqdq avx512_vnni avx512_bitalg - "
     "avx512_vpopcntdq"},
};

/* Zeros for a leaf that the CPU does not have. */
static void ask(u32 leaf, u32 registers[4])
{
    memset(registers, 0, 4 * sizeof(u32));
    __get_cpuid_count(leaf, 0, &registers[EAX], &registers[EBX], &registers[ECX], &registers[EDX]);
}

static void put_flags(struct text *out)
{
    text_printf(out, "flags\t\t:");
    for (size_t i = 0; i < ARRAY_COUNT(features); i++) {
        u32 registers[4];
        ask(features[i].leaf, registers);
        u32 bits = registers[features[i].which];
        for (const char *name = features[i].names; name; bits >>= 1) {
            const char *space = strchr(name, ' ');
            if (bits & 1 && *name != '-')
                text_printf(out, " %.*s", (int)(space ? (size_t)(space - name) : strlen(name)),
                            name);
            name = space ? space + 1 : NULL;
        }
    }
    text_append(out, "\n", 1);
}

static void put_model(struct text *out)
{
    u32 vendor[4], version[4], brand[3][4];
    ask(0, vendor);
    ask(1, version);
    for (u32 i = 0; i < ARRAY_COUNT(brand); i++)
        ask(LEAF_BRAND + i, brand[i]);
    u32 signature = version[EAX];
    text_printf(out, "vendor_id\t: %.4s%.4s%.4s\n", (char *)&vendor[EBX], (char *)&vendor[EDX],
                (char *)&vendor[ECX]);
    text_printf(out, "cpu family\t: %u\nmodel\t\t: %u\nmodel name\t: %.48s\nstepping\t: %u\n",
                (signature >> 8 & 0xf) + (signature >> 20 & 0xff),
                (signature >> 4 & 0xf) | (signature >> 12 & 0xf0),
                brand[0][0] ? (char *)brand : "x86-64 processor", signature & 0xf);
    text_printf(out, "cpu MHz\t\t: %lu.%03lu\n", boot.counter_khz / 1000, boot.counter_khz % 1000);
}

void show_cpuinfo(struct text *out, const struct subject *subject)
{
    (void)subject;

    /* cpuid is slow, and says the same on every vCPU. */
    struct text model = {0}, flags = {0};
    put_model(&model);
    put_flags(&flags);

    for (unsigned number = 0; number < boot.cpus; number++) {
        text_printf(out, "processor\t: %u\n", number);
        text_append(out, model.data, model.size);
        text_printf(out, "physical id\t: 0\nsiblings\t: %u\ncore id\t\t: %u\ncpu cores\t: %u\n",
                    boot.cpus, number, boot.cpus);
        text_append(out, flags.data, flags.size);
        text_printf(out, "clflush size\t: 64\ncache_alignment\t: 64\n\n");
    }
    kfree(model.data);
    kfree(flags.data);
}
