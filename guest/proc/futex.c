/*
 * Futexes. Whoever wakes a waiter needs the kernel lock, so no wake-up falls between reading a word
 * and sleeping on it. But threads on other vCPUs change the words without that lock, so the kernel
 * reads each in one piece, and changes it only if it still holds what was read.
 *
 * The priority-inheriting kind are plain locks here, since all threads have one priority.
 */
#include <linux/futex.h>

#include "guest/fs/file.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/space.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"

#define BUCKET_BITS 6

/* A place in an address space, or for shared memory, in a file. */
struct key {
    const void *object;
    u64 offset;
};

struct futex_waiter {
    struct link link;
    struct key key;
    u32 bitset;
    struct thread *thread;
    bool woken;
};

static struct list buckets[1 << BUCKET_BITS];

static struct key key_of(uaddr address)
{
    const struct space *space = current->process->space;
    const struct region *region = space_region(space, address);
    if (region && region->flags & REGION_SHARED)
        return (struct key){region->file->inode, region->offset + address - region->start};
    return (struct key){space, address};
}

static struct list *bucket_of(struct key key)
{
    return &buckets[((u64)key.object + key.offset) * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS)];
}

static bool same_key(struct key a, struct key b)
{
    return a.object == b.object && a.offset == b.offset;
}

static int wake(uaddr address, int most, u32 bitset)
{
    struct key key = key_of(address);
    int count = 0;
    list_for_each (waiter, bucket_of(key), struct futex_waiter, link) {
        if (!same_key(waiter->key, key) || !(waiter->bitset & bitset))
            continue;
        list_remove(bucket_of(key), &waiter->link);
        waiter->woken = true;
        thread_wake(waiter->thread);
        if (++count >= most)
            break;
    }
    return count;
}

static u32 *locate_word(uaddr address, bool write)
{
    return address % sizeof(u32) ? NULL : space_locate(current->process->space, address, write);
}

static u32 read_word(const u32 *word)
{
    return __atomic_load_n(word, __ATOMIC_SEQ_CST);
}

/* False if the word no longer holds `old`. */
static bool replace_word(u32 *word, u32 old, u32 value)
{
    /* Guard: futex-words-are-atomic */
    return __atomic_compare_exchange_n(word, &old, value, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

void futex_clear_and_wake(uaddr address)
{
    /* A thread that sees the zero may reuse the memory at once, so it must be a single store. */
    const u32 zero = 0;
    u32 *word = locate_word(address, true);
    if (word)
        __atomic_store_n(word, zero, __ATOMIC_SEQ_CST);
    else if (copy_to_user(address, &zero, sizeof zero)) /* it is not aligned, or not there */
        return;
    wake(address, 1, FUTEX_BITSET_MATCH_ANY);
}

static int expect_value(uaddr address, u32 expected)
{
    const u32 *word = locate_word(address, false);
    if (!word)
        return -EFAULT;
    return read_word(word) == expected ? 0 : -EAGAIN;
}

static int wait(uaddr address, u32 expected, u32 bitset, u64 deadline)
{
    int error = expect_value(address, expected);
    if (error)
        return error;
    struct futex_waiter waiter = {.key = key_of(address), .bitset = bitset, .thread = current};
    list_append(bucket_of(waiter.key), &waiter.link);
    while (!waiter.woken && !error)
        error = thread_sleep(deadline);
    if (waiter.woken)
        return 0;
    list_remove(bucket_of(waiter.key), &waiter.link);
    return error == -ERESTARTSYS && deadline != NEVER ? -EINTR : error;
}

static int requeue(uaddr from, int wake_count, uaddr to, int move_count)
{
    if (wake_count < 0 || move_count < 0 || to % sizeof(u32))
        return -EINVAL;
    int count = wake_count ? wake(from, wake_count, FUTEX_BITSET_MATCH_ANY) : 0;
    struct key old = key_of(from), new = key_of(to);
    list_for_each (waiter, bucket_of(old), struct futex_waiter, link) {
        if (!same_key(waiter->key, old) || same_key(old, new))
            continue;
        if (!move_count--)
            break;
        list_remove(bucket_of(old), &waiter->link);
        waiter->key = new;
        list_append(bucket_of(new), &waiter->link);
        count++;
    }
    return count;
}

/* Returns what the word held before. */
static u32 operate(u32 *word, unsigned operation, u32 operand)
{
    for (;;) {
        u32 old = read_word(word);
        const u32 results[] = {operand, old + operand, old | operand, old & ~operand,
                               old ^ operand};
        if (replace_word(word, old, results[operation]))
            return old;
    }
}

/* See FUTEX_OP in <linux/futex.h> for the encoding. */
static int wake_op(uaddr first, int first_count, uaddr second, int second_count, u32 encoded)
{
    unsigned operation = encoded >> 28 & 7, comparison = encoded >> 24 & 15;
    u32 operand = (u32)((int)(encoded << 8) >> 20);
    int compared = (int)(encoded << 20) >> 20;
    if (encoded >> 28 & FUTEX_OP_OPARG_SHIFT)
        operand = 1U << operand % 32;
    if (operation > FUTEX_OP_XOR || comparison > FUTEX_OP_CMP_GE)
        return -ENOSYS;
    u32 *word = locate_word(second, true);
    if (!word)
        return -EFAULT;

    int old = (int)operate(word, operation, operand);
    const bool holds[] = {old == compared, old != compared,  (old < compared),
                          old <= compared, (old > compared), old >= compared};
    int count = wake(first, first_count, FUTEX_BITSET_MATCH_ANY);
    return count + (holds[comparison] ? wake(second, second_count, FUTEX_BITSET_MATCH_ANY) : 0);
}

static int lock_pi(uaddr address, u64 deadline, bool try_only)
{
    for (u32 contended = 0;;) {
        u32 *word = locate_word(address, true);
        if (!word)
            return -EFAULT;

        u32 old = read_word(word);
        int owner = (int)(old & FUTEX_TID_MASK);
        if (!owner) {
            if (replace_word(word, old, old | (u32)current->tid | contended))
                return 0;
            continue;
        }

        if (owner == current->tid)
            return -EDEADLK;
        if (try_only)
            return -EAGAIN;
        if (!thread_find(owner))
            return -ESRCH;
        if (!replace_word(word, old, old | FUTEX_WAITERS))
            continue;

        int error = wait(address, old | FUTEX_WAITERS, FUTEX_BITSET_MATCH_ANY, deadline);
        if (error && error != -EAGAIN)
            return error;
        contended = FUTEX_WAITERS;
    }
}

static int unlock_pi(uaddr address)
{
    u32 *word = locate_word(address, true);
    if (!word)
        return -EFAULT;
    if ((read_word(word) & FUTEX_TID_MASK) != (u32)current->tid)
        return -EPERM;

    /* No other thread changes a word that has an owner, except in the kernel. */
    __atomic_store_n(word, 0, __ATOMIC_SEQ_CST);
    wake(address, INT32_MAX, FUTEX_BITSET_MATCH_ANY);
    return 0;
}

static int deadline_from_user(uaddr timeout, int command, int clock, u64 *deadline)
{
    u64 time = NEVER;
    int error = timeout ? timespec_from_user(timeout, &time) : 0;
    *deadline = command == FUTEX_WAIT ? call_deadline(time) : deadline_at(clock, time);
    return error;
}

SYSCALL(futex, uaddr address, int operation, u32 value, uaddr timeout, uaddr second, u32 third)
{
    int command = operation & FUTEX_CMD_MASK, second_count = (int)timeout;
    bool wall = operation & FUTEX_CLOCK_REALTIME || command == FUTEX_LOCK_PI;
    int clock = wall ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    bool has_bitset = command == FUTEX_WAIT_BITSET || command == FUTEX_WAKE_BITSET;
    u32 bitset = has_bitset ? third : FUTEX_BITSET_MATCH_ANY;
    u64 deadline;
    if (address % sizeof(u32) || !bitset)
        return -EINVAL;
    switch (command) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        return deadline_from_user(timeout, command, clock, &deadline)
                   ?: wait(address, value, bitset, deadline);
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
        return wake(address, (int)value, bitset);
    case FUTEX_REQUEUE:
        return requeue(address, (int)value, second, second_count);
    case FUTEX_CMP_REQUEUE:
        return expect_value(address, third) ?: requeue(address, (int)value, second, second_count);
    case FUTEX_WAKE_OP:
        return wake_op(address, (int)value, second, second_count, third);
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2:
        return deadline_from_user(timeout, command, clock, &deadline)
                   ?: lock_pi(address, deadline, false);
    case FUTEX_TRYLOCK_PI:
        return lock_pi(address, NEVER, true);
    case FUTEX_UNLOCK_PI:
        return unlock_pi(address);
    default:
        return -ENOSYS;
    }
}

/* The low bit of a list pointer marks a priority-inheriting mutex. */
static uaddr list_pointer(const struct robust_list *pointer)
{
    return (uaddr)pointer & ~1UL;
}

static void abandon(uaddr address)
{
    u32 *word = locate_word(address, true);
    while (word) {
        u32 old = read_word(word);
        if ((old & FUTEX_TID_MASK) != (u32)current->tid)
            break;
        if (replace_word(word, old, (old & FUTEX_WAITERS) | FUTEX_OWNER_DIED))
            break;
    }
    wake(address, 1, FUTEX_BITSET_MATCH_ANY);
}

void futex_abandon_robust(void)
{
    struct robust_list_head head;
    if (!current->robust_list || copy_from_user(&head, current->robust_list, sizeof head))
        return;
    struct robust_list entry = head.list;
    for (size_t i = 0; i < ROBUST_LIST_LIMIT; i++) {
        uaddr at = list_pointer(entry.next);
        if (at == current->robust_list || copy_from_user(&entry, at, sizeof entry))
            break;
        abandon(at + (u64)head.futex_offset);
    }
    if (head.list_op_pending)
        abandon(list_pointer(head.list_op_pending) + (u64)head.futex_offset);
}

SYSCALL(set_robust_list, uaddr head, size_t size)
{
    if (size != sizeof(struct robust_list_head))
        return -EINVAL;
    current->robust_list = head;
    return 0;
}

SYSCALL(get_robust_list, int tid, uaddr head, uaddr size)
{
    const struct thread *thread = tid ? thread_find(tid) : current;
    const size_t head_size = sizeof(struct robust_list_head);
    if (!thread)
        return -ESRCH;
    return copy_to_user(head, &thread->robust_list, sizeof(uaddr))
               ?: copy_to_user(size, &head_size, sizeof head_size);
}
