/* struct arch_thread and struct arch_vcpu, which only the CPU's own code looks into. */
#pragma once

#if defined(__x86_64__)
#include "guest/x86_64/thread.h"
#else
#error "the guest kernel has no thread state for this CPU"
#endif
