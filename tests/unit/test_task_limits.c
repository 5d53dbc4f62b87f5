/* The launcher's limits that a guest would take too long to reach, or cannot reach by itself. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/json.h"
#include "launcher/task/task.h"
#include "tests/unit/unit.h"

static struct task task;
static struct task_description description;
static struct error error;

START_TEST(a_full_log_ends_the_task_as_a_limit)
{
    char path[] = "/tmp/cordon-log-XXXXXX";
    CLEANUP(close_fd) int fd = mkstemp(path);
    ck_assert(task_begin(&task, &description, &error) && audit_open(&task.log.audit, path, &error));
    unlink(path);
    task.log.id[0] = '0';
    task.life.booted = true;
    task.log.audit.written = AUDIT_TASK_MAX - 10;
    ck_assert(!log_record(&task.log, "request", json_object(), false));
    ck_assert_int_eq(task.life.ending.status, 137);
    ck_assert_ptr_nonnull(strstr(task.life.ending.message.text, "is full"));

    CLEANUP(buffer_free) struct buffer log = {0};
    ck_assert(log_finish(&task.log, ending_describe(&task.life.ending), &error) &&
              read_to_end(fd, &log, MIB));
    ck_assert_ptr_nonnull(strstr(log.data, "\"ended_by\":\"limit\",\"limit\":\"log\""));
}
END_TEST

START_TEST(a_file_helpers_cpu_time_is_the_tasks)
{
    struct process *helper = &task.files.grants[0].unpacker.process;
    const char *argv[] = {"/bin/sh", "-c", "while :; do :; done", NULL};
    ck_assert(task_begin(&task, &description, &error));
    ck_assert(process_spawn(helper, &(struct spawn){argv[0], .argv = argv}, &error));
    task.loaded.limits = (struct limits){.cpus = 1, .time_ms = 60000, .cpu_time_ms = 50};
    uint64_t before = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    limits_start(&task.clock, &helper->pid, 1);
    while (life_turn(&task.life))
        continue;
    limits_add_up(&task.clock);
    process_kill(helper);
    ck_assert_str_eq(task.life.ending.limit, "cpu_time");
    ck_assert_uint_ge(task.clock.cpu_used, 50 * NS_PER_MS);
    ck_assert_uint_lt(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - before, 25 * NS_PER_MS);
}
END_TEST

static void take_the_monitors_message(void *context)
{
    (void)context;
    ck_assert(monitor_read(&task.monitor, 0));
}

/* As a prompt does when it holds the streams, in the turn in which the monitor says something. */
START_TEST(the_time_limit_holds_when_a_callback_has_read_the_monitors_channel)
{
    int ends[2];
    struct watch prompt;
    ck_assert(task_begin(&task, &description, &error) && channel_pair(ends));
    task.monitor.channel = ends[0];
    task.loaded.limits = (struct limits){.cpus = 1, .time_ms = 50};
    limits_start(&task.clock, NULL, 0);
    loop_watch(&task.life.loop, &prompt, -1, 0, take_the_monitors_message, NULL);
    loop_watch(&task.life.loop, &task.monitor_watch, ends[0], POLLIN, task_hear_monitor, &task);
    prompt.deadline = loop_now();
    ck_assert(channel_send(ends[1], MESSAGE_WANTS_INPUT, NULL, 0));
    while (life_turn(&task.life))
        continue;
    ck_assert(task.monitor.heard[MESSAGE_WANTS_INPUT]);
    ck_assert_str_eq(task.life.ending.limit, "time");
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, the_time_limit_holds_when_a_callback_has_read_the_monitors_channel);
    tcase_add_test(tests, a_full_log_ends_the_task_as_a_limit);
    tcase_add_test(tests, a_file_helpers_cpu_time_is_the_tasks);
}
