/*
 * Stands in for a process's start and exit, for code that leaves its memory and descriptors to the
 * kernel. In between, the current folder and HOME are a new, empty folder, and stdout and stderr
 * are new files in memory.
 */
#pragma once

void lifetime_begin(void);
/* Gives the three streams back, if they were taken, so that a broken invariant can be reported. */
void lifetime_restore_streams(void);
/* Frees, closes and removes all that has been made since, and restores the signal mask. */
void lifetime_end(void);
