/* A KVM virtual machine: one vCPU and its RAM. There is no irqchip, which takes 15 ms to make. */
#pragma once

#include <linux/kvm.h>

#include "base/error.h"
#include "devices/ram.h"

struct vm {
    int fd, vcpu;
    struct kvm_run *run;
    bool has_xsave;
    uint64_t counter_khz;
    uint64_t attached; /* how much of RAM KVM knows of */
    uint32_t slot_count;
    bool logs_writes; /* set it before any RAM is attached */
};

bool vm_create(struct vm *vm, struct error *error);

/* Maps `size` bytes of zeros, which cost nothing until they are touched. */
bool vm_map_ram(struct ram *ram, uint64_t size, struct error *error);

/* Attaches slots, each as large as all before it, until the first `size` bytes are covered. */
bool vm_attach_ram(struct vm *vm, const struct ram *ram, uint64_t size, struct error *error);

/* Adds the pages that the CPU has written since the last call to ram->written. */
bool vm_collect_writes(const struct vm *vm, const struct ram *ram, struct error *error);

/*
 * Comes after the host has changed guest page tables. KVM does not see such writes, and would go on
 * with what its TLB and its shadow tables hold.
 */
bool vm_forget_mappings(const struct vm *vm, const struct ram *ram, struct error *error);
