/* The monitor's jail. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Only a task of several vCPUs gets the system calls that threads need. */
bool monitor_confine(uint64_t cpu_count, struct error *error);
