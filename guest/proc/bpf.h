/* Classic BPF, as far as seccomp(2) allows it. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "guest/lib/types.h"

/* Whether a program is sure to end with a result, and to stay within its data and its memory. */
bool bpf_is_valid(const struct sock_filter *code, size_t length);
u32 bpf_run(const struct sock_filter *code, const struct seccomp_data *data);
