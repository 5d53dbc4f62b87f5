/* Numbers from the processor manuals that the uapi headers lack. */
#pragma once

#define EFER_SCE (1 << 0)
#define EFER_LME (1 << 8)
#define EFER_LMA (1 << 10)
#define EFER_NXE (1 << 11)

#define MSR_PAT            0x277
#define MSR_STAR           0xc0000081
#define MSR_LSTAR          0xc0000082
#define MSR_SFMASK         0xc0000084
#define MSR_KERNEL_GS_BASE 0xc0000102

#define CPUID_FEATURES          1
#define CPUID_MORE_FEATURES     7
#define CPUID_XSAVE             0xd
#define CPUID_EXTENDED_FEATURES 0x80000001
