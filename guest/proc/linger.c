/*
 * A shell that has run `exec > >(tee log)` exits while tee still has its output to pass on. So the
 * task does not end with the program, but once the children that are left have no work. Work is
 * any of these:
 *
 *   - a thread that can run;
 *   - output that the host has yet to take, from a standard stream or a connection;
 *   - data in a pipe whose writers have gone, if some sleeper is due to wake in time to read it.
 *
 * A daemon that waits for a client or a timer has none, and delays nothing.
 */
#include "guest/proc/linger.h"

#include "guest/ipc/console.h"
#include "guest/ipc/pipe.h"
#include "guest/kernel/power.h"
#include "guest/kernel/scheduler.h"
#include "guest/lib/format.h"
#include "guest/mm/heap.h"
#include "guest/net/net.h"

#define PATIENCE_SECONDS 2

/*
 * A slow reader of the task's output is not the children's fault, so the wait for it is not
 * counted. That holds for this much output, or a child that never stops would never be cut off.
 */
#define UNHURRIED_OUTPUT (4 * MIB)

#define RECHECK_INTERVAL (2 * NS_PER_MS)
#define NAMES_SHOWN      5

static bool is_other_and_alive(const struct process *process)
{
    return process != current->process && !process->zombie;
}

bool linger_is_needed(void)
{
    list_for_each (process, &processes, struct process, link)
        if (is_other_and_alive(process))
            return true;
    return false;
}

/* Whether processes that all sleep now have work that they will come back to by the deadline. */
static bool sleepers_have_work(u64 deadline)
{
    if (console_has_output() || net_has_unsent())
        return true;
    return pipes_hold_last_data() && timers_next() < deadline;
}

static void report_cut_off(void)
{
    struct text names = {0};
    size_t count = 0;
    list_for_each (process, &processes, struct process, link) {
        if (!is_other_and_alive(process))
            continue;
        if (count < NAMES_SHOWN)
            text_printf(&names, "%s%s", count ? ", " : "", process->name);
        count++;
    }

    if (count)
        note("cut off child processes that still had work %d s after the program ended (%s%s): "
             "have the program wait for them",
             PATIENCE_SECONDS, names.data, count > NAMES_SHOWN ? ", ..." : "");
    kfree(names.data);
}

void linger(void)
{
    u64 deadline = deadline_after(PATIENCE_SECONDS * NS_PER_SECOND);
    u64 unhurried_until = console_bytes_sent() + UNHURRIED_OUTPUT;

    while (scheduler_await_quiet(deadline)) {
        if (!sleepers_have_work(deadline))
            return;

        if (console_has_output() && console_bytes_sent() < unhurried_until) {
            u64 left = time_until(deadline);
            console_await_change();
            deadline = deadline_after(left);
        } else {
            thread_sleep(deadline_after(RECHECK_INTERVAL));
        }
    }
    report_cut_off();
}
