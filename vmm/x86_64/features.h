/* The features that a guest's CPU has. features.c has the list, and says why. */
#pragma once

#include "vmm/cpu.h"

/* Cuts what KVM offers down to the list. */
void features_choose(struct cpu_offer *offer);

/* Does that, gives the result to the vCPU, and has KVM hold the guest to it. */
bool features_give(const struct vm *vm, struct cpu_offer *offer, struct error *error);
