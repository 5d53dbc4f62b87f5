/* How a guest kernel starts. That depends on the CPU, so each has a header that says it. */
#pragma once

#if defined(__x86_64__)
#include "guest/abi/x86_64/boot.h"
#else
#error "cordon has no boot interface for this CPU"
#endif
