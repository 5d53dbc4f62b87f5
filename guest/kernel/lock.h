/*
 * The kernel lock. These are the rules by which vCPUs share the kernel:
 *
 *   1. All kernel code runs under this one lock, but for entry.S, the waits in lock.c and
 *      placement.c, and the last steps of scheduler_before_return. Those use only private variables
 *      (vcpu.h), and the few that are marked as being read without the lock.
 *   2. The lock belongs to the vCPU, not to the thread. It is released only on the way to the
 *      application, or to idle. So other kernel code runs only while a thread sleeps (wait.h).
 *   3. The application does run meanwhile, on other vCPUs, and may change its memory at any moment.
 *      To change a word that it may be changing too, use an atomic operation. To rely on memory
 *      standing still, first call vcpus_recall or paging_hold_still.
 *   4. A change to page tables needs nothing more: paging.c recalls whoever could still use an old
 *      entry, and each vCPU flushes its own translations on its way back.
 *   5. No vCPU spins for long, since the host may not be running the one that it waits for.
 */
#pragma once

#include "guest/lib/types.h"

/* For the scheduler, and only once vcpus_are_parallel. */
void lock_acquire(void);
void lock_release(void);

/* Has the monitor wake or interrupt those vCPUs, once the lock has been released. */
void vcpus_wake_soon(u64 set);

/*
 * Returns when none of the set runs the application. None can do so again while the caller keeps
 * the lock, and each passes a full barrier and scheduler_before_return first. It does not allocate.
 */
void vcpus_recall(u64 set);

/* Waits, with the lock held, for something that a device or a recalled vCPU will bring about. */
void lock_await(bool (*has_happened)(const void *subject), const void *subject);
