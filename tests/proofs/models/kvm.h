/* KVM, which may refuse any request. The number of a request says how large its argument is. */
#pragma once

#include <linux/kvm.h>
#include <sys/ioctl.h>

#include "tests/proofs/models/libc.h"

/* A harness supplies this, to look at the requests that matter to it. */
static void see_request(unsigned long request, void *argument);

static inline int kvm_request(unsigned long request, void *argument)
{
    REQUIRE(is_readable(argument, _IOC_SIZE(request)));
    see_request(request, argument);
    return any_bool() ? any_failure() : ANY(uint8_t);
}

#define ioctl(fd, request, argument) kvm_request(request, (void *)(argument))
