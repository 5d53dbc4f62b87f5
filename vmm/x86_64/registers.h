/* Numbers from the processor manuals that the uapi headers lack. */
#pragma once

#define EFER_SCE (1 << 0)
#define EFER_LME (1 << 8)
#define EFER_LMA (1 << 10)
#define EFER_NXE (1 << 11)

#define MSR_PAT            0x277
#define MSR_EFER           0xc0000080
#define MSR_STAR           0xc0000081
#define MSR_LSTAR          0xc0000082
#define MSR_SFMASK         0xc0000084
#define MSR_FS_BASE        0xc0000100
#define MSR_KERNEL_GS_BASE 0xc0000102

#define CPUID_VENDOR            0x0
#define CPUID_FEATURES          0x1
#define CPUID_CACHE_CODES       0x2
#define CPUID_CACHES            0x4
#define CPUID_MORE_FEATURES     0x7
#define CPUID_XSAVE             0xd
#define CPUID_EXTENDED_VENDOR   0x80000000
#define CPUID_EXTENDED_FEATURES 0x80000001
#define CPUID_NAME              0x80000002 /* and the next two */
#define CPUID_AMD_L1_CACHE      0x80000005
#define CPUID_AMD_L2_CACHE      0x80000006
#define CPUID_POWER             0x80000007
#define CPUID_ADDRESS_WIDTHS    0x80000008
#define CPUID_AMD_CACHES        0x8000001d
