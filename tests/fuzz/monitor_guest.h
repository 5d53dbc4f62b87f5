/* The guest's half of the target `monitor`. monitor.c lists the moves. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* A kernel that the monitor loads. None of it ever runs. */
struct buffer guest_kernel(void);

/* Takes the move's operands, and has that vCPU make it if it is in the guest. */
void guest_move(unsigned cpu, uint8_t letter, struct input *input);
