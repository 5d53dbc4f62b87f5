/*
 * Stands in for all that lies under the monitor: KVM, its threads, its clocks and its mappings.
 *
 * The monitor's threads take turns on the caller's, each until it enters the guest or sleeps. Time
 * hardly moves unless it is told to. So the caller plays the guest, and a run can be repeated.
 * This aborts if the monitor uses KVM in a way that it must not.
 */
#pragma once

#include "vmm/machine.h"

#define KVM_CPUS 3

/* An exit for an address that is not attached RAM. */
struct access {
    uint64_t address, value;
    uint32_t width; /* 0 for no access */
    bool is_write;
};

/* Prepares a monitor, which first runs in kvm_turn. kvm_end unmaps all that it has mapped. */
void kvm_begin(void);
void kvm_end(void);
/* For the monitor itself, in place of its exit. */
void kvm_halt(void);

/* NULL until it has begun to run. */
struct machine *kvm_machine(void);

/* Runs that vCPU's thread, if it has something to do. Returns whether it had. */
bool kvm_turn(unsigned cpu);
/* Moves the clock to the next moment at which a thread wakes. False if there is none. */
bool kvm_pass_time(void);
/* As REQUEST_SIGNAL. */
void kvm_signal_request(void);

/* While this is set, no vCPU may be in the guest. */
void kvm_forbid_guest(bool is_forbidden);
bool kvm_is_in_guest(unsigned cpu);
/* How many exits have led to that vCPU's present state. It is kept in a register. */
uint64_t kvm_progress(unsigned cpu);

/* What a vCPU that is in the guest can do. */

/* False, with nothing done, unless all of the range is attached RAM. */
bool kvm_write(uint64_t address, const void *bytes, size_t size);
/* One instruction makes both accesses. With neither, it is a triple fault. */
void kvm_exit(unsigned cpu, struct access first, struct access second);
