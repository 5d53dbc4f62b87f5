/* Probes that use x86-64's vector registers. */
#include <cpuid.h>

#include "check/guests/probe.h"

PROBE(vector_registers)
{
    uint32_t a, b, c, d;
    __cpuid(1, a, b, c, d);
    EXPECT((c & bit_OSXSAVE) && (c & bit_AVX));
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    EXPECT((a & 7) == 7);
    __asm__ volatile("vxorps %ymm1, %ymm1, %ymm1");
}

/*
 * For each byte of input, prints what a window of addresses shows, and a vector register. A digit
 * first maps the empty window to that 2 MiB of RAM, which needs no flush, and loads the register.
 */
PROBE(window)
{
    enum {
        WINDOW = 100,
        LARGE_PAGE = 0x200000
    };
    page_directory[WINDOW] = 0;
    for (uint32_t i = 1; i < 4; i++)
        *reg(MACHINE_RAM_BASE + i * LARGE_PAGE) = i;
    for (char byte = 0; receive(&input, &byte, 1) > 0;) {
        uint64_t number = (uint64_t)(byte - '0');
        if (number < 4) {
            page_directory[WINDOW] = page_directory[1 + number];
            __asm__ volatile("vmovq %0, %%xmm0; vinsertf128 $1, %%xmm0, %%ymm7, %%ymm7"
                             :
                             : "r"(number));
        }
        __asm__ volatile("vextractf128 $1, %%ymm7, %%xmm0; vmovq %%xmm0, %0" : "=r"(number));
        print_number(&output,
                     *reg(MACHINE_MMIO_BASE + 1ULL * WINDOW * LARGE_PAGE) * 10ULL + number);
    }
}
