/*
 * The monitor's life: its start, a turn of its loop with any request, and its end. The launcher is
 * trusted to ask questions only of a stepped guest.
 *
 * Unwind: 4 serve.0:3
 */
#include "tests/proofs/models/monitor.h"
#include "tests/proofs/models/clock.h"

#include "vmm/monitor.c"

static bool is_jailed, is_stepped;

/* The machine is a variable of monitor_main's here. This changes all that this file reads of it. */
static bool change(struct machine *changed)
{
    CLAIM(is_jailed, "nothing is done for the guest outside the jail");
    make_any_outcome(&changed->bus.outcome);
    for (unsigned meter = 0; meter < METERS; meter++)
        changed->bus.throttle.owed[meter] = ANY(uint64_t);
    return any_bool();
}

bool contract_create_vm(struct machine *made, struct error *set)
{
    return any_bool();
}

bool receive_description(struct machine *told, struct monitor_task *task)
{
    task->memory = any_up_to(RAM_MAX);
    is_stepped = task->checkpoints.stepped;
    return any_bool();
}

bool monitor_confine(uint64_t cpus, struct error *set)
{
    is_jailed = any_bool();
    return is_jailed;
}

bool receive_task(struct machine *told, const struct monitor_task *task)
{
    make_any_devices(&told->bus);
    told->tree.terminal_input = any_bool();
    return change(told);
}

bool vm_map_ram(struct ram *ram, uint64_t size, struct error *set)
{
    REQUIRE(size % RAM_PAGE == 0);
    return any_bool();
}

void page_set_init(struct page_set *set, uint64_t limit)
{
}

bool warm_start(struct warm *warm, struct machine *started,
                const struct monitor_checkpoints *checkpoints, struct error *set)
{
    return change(started);
}

bool warm_boot(struct warm *warm, struct machine *booted,
               const struct monitor_checkpoints *checkpoints, struct error *set)
{
    warm->making = true;
    return change(booted);
}

void warm_watch(struct warm *warm, struct machine *watched)
{
    warm->making = change(watched);
}

bool stepping_begin(struct stepping *stepping, struct machine *stepped, bool lasting,
                    struct error *set)
{
    stepping->history.machine = stepped;
    return any_bool();
}

bool stepping_is_paused(struct stepping *stepping, struct machine *stepped)
{
    return change(stepped);
}

void stepping_answer(struct stepping *stepping, struct machine *stepped,
                     enum monitor_question question, uint64_t step, int fd)
{
    REQUIRE(stepping->history.machine == stepped);
    change(stepped);
}

void snapshot_announce(struct machine *told)
{
    change(told);
}

bool last_run_is_awaited(struct last_run *last_run, struct machine *ended,
                         const struct stepping *stepping)
{
    return any_bool();
}

void last_run_begin(struct last_run *last_run, struct machine *ended, struct stepping *stepping,
                    const struct monitor_handover *request)
{
    last_run->state = LAST_RUN_BEGUN;
    change(ended);
}

void scratch_attach(struct scratch *scratch, const int *fds, size_t count)
{
    REQUIRE(is_readable(fds, count * sizeof *fds));
}

bool machine_stand_still(struct machine *still)
{
    ASSUME(turns_left > 1);
    turns_left--;
    return change(still);
}

bool machine_turn(struct machine *turned)
{
    CLAIM(machine_is_running(turned), "a guest that has ended is not run");
    return machine_stand_still(turned);
}

bool channel_receive(int channel, struct message *message)
{
    REQUIRE(is_writable(message->data, message->size));
    __CPROVER_havoc_object(message->data);
    message->type = ANY(uint32_t);
    message->fd_count = any_up_to(message->fd_count);
    ASSUME(is_stepped || (message->type >= MESSAGE_HOLD && message->type <= MESSAGE_STOP));
    return any_bool();
}

void *memcpy(void *to, const void *from, size_t size)
{
    REQUIRE(is_writable(to, size) && is_readable(from, size));
    return to;
}

void _exit(int status)
{
    PROBE("the monitor ends");
    ASSUME(false);
}

/*
 * The guest is loaded and run only in the jail.
 *
 * Contract: create_vm
 * Without: `if (!monitor_confine(task.cpus, error))`
 */
void prove_life(void)
{
    PROBE("the monitor starts");

    monitor_main();
}
