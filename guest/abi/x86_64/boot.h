/*
 * How an x86-64 guest kernel starts.
 *
 * The kernel is an ELF executable. Each PT_LOAD segment is copied to its p_paddr, which lies in
 * eager RAM. The kernel brings its own page tables and descriptor tables, and a note that says
 * where they are, so it starts in long mode at CPL 3 and needs no ring-0 code to boot:
 *
 *   rip     e_entry                  rdi     the guest-physical address of the device tree
 *   cs, ss  BOOT_USER_CS, _SS        rflags  IF
 *   tr      BOOT_TSS_SELECTOR        STAR    BOOT_KERNEL_CS, and BOOT_USER_SS - 8 for sysret
 *   cr0     PE MP ET NE WP AM PG     cr4     PAE OSFXSR OSXMMEXCPT FSGSBASE, and OSXSAVE
 *   efer    SCE LME LMA NXE          SFMASK  TF DF NT AC, but never IF
 *
 * OSXSAVE, with XCR0 set to the x87, SSE, AVX and AVX-512 state, is on as far as KVM offers them.
 * The kernel asks cpuid and xgetbv what it really has.
 */
#pragma once

#define BOOT_ARCHITECTURE "x86-64"
#define BOOT_ELF_MACHINE  EM_X86_64

#define BOOT_NOTE_NAME "cordon"
#define BOOT_NOTE_TYPE 1
#define BOOT_VERSION   1

/* As BOOT_VERSION, from a kernel that can start with MACHINE_RAM_SMALL. */
#define BOOT_VERSION_SMALL 2

#define BOOT_KERNEL_CS    0x10
#define BOOT_USER_SS      0x2b
#define BOOT_USER_CS      0x33
#define BOOT_TSS_SELECTOR 0x40

#define BOOT_INTERRUPT_VECTOR 32

#ifndef __ASSEMBLER__
#include <stdint.h>

/* The note's descriptor. Addresses are virtual, except cr3. */
struct boot_note {
    uint64_t version;
    uint64_t cr3;
    uint64_t gdt_base, gdt_limit;
    uint64_t idt_base, idt_limit;
    uint64_t tss_base, tss_limit;
    uint64_t syscall_entry;
};

/* What CPUS_START takes. The vCPU starts as the first does, with `argument` in rdi. */
struct boot_cpu {
    uint64_t number;
    uint64_t entry, argument;
    struct boot_note note; /* its version is not looked at */
};
#endif
