/* The files of /proc/PID that are about its memory. */
#pragma once

#include "guest/fs/synthetic/node.h"

void show_maps(struct text *out, const struct subject *subject);
void show_smaps(struct text *out, const struct subject *subject);
void show_smaps_rollup(struct text *out, const struct subject *subject);
void show_statm(struct text *out, const struct subject *subject);
/* The lines of `status` that start with Vm or Rss. */
void put_memory_status(struct text *out, const struct subject *subject);

/* For `mem`. */
extern const struct file_ops process_memory_ops;
