/* A KVM virtual machine: its vCPUs and its RAM. There is no irqchip, which takes 15 ms to make. */
#pragma once

#include <linux/kvm.h>

#include "base/error.h"
#include "devices/ram.h"

#define HUGE_PAGE (2 * MIB)

struct vcpu {
    int fd;
    struct kvm_run *run;
    bool has_xsave;
    uint64_t counter_khz;
};

struct vm {
    int fd;
    uint64_t attached; /* how much of RAM KVM knows of */
    uint32_t slot_count;
    bool starts_small; /* the first slot is of MACHINE_RAM_SMALL. Set it before RAM is attached */
    bool logs_writes;  /* set it before any RAM is attached */
    uint64_t logged;   /* how much of RAM KVM is logging. The rest counts as all written. */
};

bool vm_create(struct vm *vm, int kvm, struct error *error);
bool vm_create_vcpu(const struct vm *vm, unsigned number, struct vcpu *vcpu, struct error *error);

/* A copy-on-write view of a file, or of zeros if `fd` is -1. Returns as mmap does. */
void *vm_map_private(int fd, uint64_t offset, uint64_t size);

/* Maps `size` bytes of zeros, which cost nothing until they are touched, and then a huge page. */
bool vm_map_ram(struct ram *ram, uint64_t size, struct error *error);

/*
 * Puts a view from vm_map_private in the place of a range of RAM, whose content stays as it is.
 * Only the pages that differ from the view's then take memory. A failure may lose the range.
 */
bool vm_move_ram(uint8_t *ram, uint8_t *backing, uint64_t size);

/* Attaches slots, each as large as all before it, until the first `size` bytes are covered. */
bool vm_attach_ram(struct vm *vm, const struct ram *ram, uint64_t size, struct error *error);

/* Adds to ram->written every page that the CPU may have written since the last call. */
bool vm_collect_writes(struct vm *vm, const struct ram *ram, struct error *error);

/* With the log off the guest writes at full speed, until vm_collect_writes turns it on again. */
bool vm_set_log(struct vm *vm, const struct ram *ram, bool is_on, struct error *error);

/*
 * Comes after the host has changed guest page tables. KVM does not see such writes, and would go on
 * with what its TLB and its shadow tables hold.
 */
bool vm_forget_mappings(const struct vm *vm, const struct ram *ram, struct error *error);
