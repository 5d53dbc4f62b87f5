/* Putting a task's parts together, and starting them. finish.c ends them. */
#include "launcher/task/task.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "launcher/approvals/trust.h"
#include "launcher/log/receipt.h"
#include "launcher/task/own_files.h"
#include "vmm/backend.h"

#define HELPERS_MAX (2 + TABLE_FILE_GRANTS_MAX)

_Static_assert(THROTTLE_HELPERS_MAX >= 1 + HELPERS_MAX, "every helper's CPU time must be charged");

/* This is the whole map of which part can reach which. */
static void join_parts(struct task *task, const struct task_description *description)
{
    struct life *life = &task->life;
    struct broker_link *broker = &task->network.broker;

    *task = (struct task){
        .description = description,
        .signals = {.life = life, .terminal = &task->terminal},

        .start = {.description = description, .loaded = &task->loaded, .files = &task->files},
        .clock = {.life = life, .limits = &task->loaded.limits, .monitor = &task->monitor},
        .terminal = {.life = life,
                     .monitor = &task->monitor,
                     .monitor_watch = &task->monitor_watch},

        .handover = {.life = life,
                     .monitor = &task->monitor,
                     .clock = &task->clock,
                     .files = &task->files},
        .network = {.life = life,
                    .loaded = &task->loaded,
                    .log = &task->log,
                    .advice = &task->advice,
                    .approvals = &task->approvals},
        .secrets = {.life = life, .broker = broker},

        .approvals = {.life = life,
                      .broker = broker,
                      .clock = &task->clock,
                      .timeout_ms = description->approvals.timeout_ms,
                      .expects_client = description->control_socket != NULL},
        .program = {.path = description->approvals.program, .notices = &task->notices},
        .prompt = {.terminal = &task->terminal, .notices = &task->notices},
        .plan = {.log = &task->log},
        .control = {.life = life},
        .control_ops = {.control = &task->control,
                        .listeners = &task->network.listeners,
                        .loaded = &task->loaded,
                        .log = &task->log,
                        .clock = &task->clock,
                        .broker = broker,
                        .approvals = &task->approvals},

        .log = {.life = life, .notices = &task->notices},
        .advice = {.description = description, .loaded = &task->loaded, .suggestion = -1},
        .result_fd = -1,
        .receipt_fd = -1,
    };
}

bool task_begin(struct task *task, const struct task_description *description, struct error *error)
{
    join_parts(task, description);
    timings_begin(&task->timings, description->timings);
    control_add_service(&task->control, control_ops_service(&task->control_ops));

    const char *path = description->records.result;
    if (!path)
        return true;
    if (!own_file_check_spare(path, description, &task->files, error))
        return false;

    /* It is emptied at once, so that a bad path is found early, and no old result remains. */
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOCTTY | O_CLOEXEC;
    task->result_fd = open(path, flags, 0666);
    if (task->result_fd < 0)
        return fail_errno(error, "cannot write the result to %s", path);
    return true;
}

bool task_load(struct task *task, struct error *error)
{
    if (!load_image(&task->loaded, task->description, &task->life, error))
        return false;
    timings_mark(&task->timings, "image");

    if (!load_table(&task->loaded, task->description, error))
        return false;
    timings_mark(&task->timings, "options");
    return true;
}

/* Opening the grants. */

static bool appoint_approvers(struct task *task, struct error *error)
{
    struct approvals *approvals = &task->approvals;
    const char *program = task->description->approvals.program;
    approvals_open(approvals);
    if (approvals->approver_count > 0)
        return true;

    if (task->description->records.plan) {
        approvals_appoint(approvals, plan_record_approver(&task->plan));
    } else if (program) {
        if (!job_check_program(program, error))
            return fail(error, "--approver: %s", error->text);
        approvals_appoint(approvals, program_approver(&task->program));
    } else {
        approvals_appoint(approvals, control_ops_approver(&task->control_ops));
        approvals_appoint(approvals, prompt_approver(&task->prompt));
    }
    return true;
}

static bool start_files(struct task *task, struct error *error)
{
    const char *receipt = task->description->records.receipt;
    task->files.want_digests = receipt != NULL;
    if (!files_start(&task->files, error))
        return false;

    if (!own_file_check_place(task->description->control_socket, &task->files, error))
        return false;
    if (!receipt)
        return true;
    if (!own_file_check_spare(receipt, task->description, &task->files, error))
        return false;
    return receipt_open(receipt, &task->receipt_fd, error);
}

static void set_words(json_t *record, const char *name, const struct words *words)
{
    if (words->count > 0)
        json_set_texts(record, name, words->items, words->count);
}

static json_t *list_left_out(const struct loaded_task *loaded)
{
    const struct table *table = &loaded->table;
    json_t *names = json_array();
    for (size_t i = 0; i < table->grant_count; i++)
        if (loaded->without & grant_bit(table, &table->grants[i]))
            json_array_append_new(names, json_string(table->grants[i].name));
    return names;
}

static json_t *describe_start(const struct task *task)
{
    const struct loaded_task *loaded = &task->loaded;
    json_t *record = json_pack("{ss ss ss sO sO* ss*}", "task", task->log.id, "image",
                               digest_format(&loaded->image.digest).text, "backend", backend_name(),
                               "table", loaded->table.json, "files", task->files.report,
                               "checkpoint", start_checkpoint_digest(&task->start));

    set_words(record, "args", &loaded->args);
    set_words(record, "env", &task->description->env);
    set_words(record, "limits", &task->description->limits);
    if (loaded->without)
        json_object_set_new(record, "without", list_left_out(loaded));
    return record;
}

/* A task with a network always has a log, and a receipt vouches for one. */
static bool start_log(struct task *task, struct error *error)
{
    const struct record_paths *records = &task->description->records;
    if (!records->log && !records->receipt && !task->loaded.networked)
        return true;

    if (!log_open(&task->log, records->log, &task->files, error))
        return false;
    return log_record(&task->log, "start", describe_start(task), false);
}

static bool start_plan(struct task *task, struct error *error)
{
    const char *path = task->description->records.plan;
    if (!path)
        return true;

    if (!task->loaded.networked)
        return fail(error, "--plan records network writes, and this task has no network");
    if (!own_file_check_spare(path, task->description, &task->files, error))
        return false;
    if (!plan_record_start(&task->plan, path, &task->loaded.image.digest, error))
        return false;

    if (!builder_keep_image(&task->loaded.image, path, error))
        say("%s", error->text);
    return true;
}

static bool start_network(struct task *task, struct error *error)
{
    struct network_settings settings = {
        .proxy = task->description->proxy,
        .planning = task->description->records.plan != NULL,
        .checkpoint = start_checkpoint_digest(&task->start),
        .state = start_network_state(&task->start),
        .has_checkpoints = start_has_checkpoints(&task->start),
    };
    if (!start_make_ca_seed(&task->start, &settings.seed, error))
        return false;

    bool started = network_start(&task->network, &settings, error);
    explicit_bzero(&settings.seed, sizeof settings.seed);
    if (!started)
        return false;

    if (!secrets_start(&task->secrets))
        return false;
    return network_await_start(&task->network, &settings);
}

bool task_open_grants(struct task *task, struct error *error)
{
    const struct task_description *description = task->description;
    const struct loaded_task *loaded = &task->loaded;
    const struct words *bindings = &description->bindings;

    /* First what can be refused at once. */
    if (!appoint_approvers(task, error))
        return false;
    if (!files_open(&task->files, &loaded->table, loaded->without, bindings->items, bindings->count,
                    error))
        return false;
    if (!listeners_choose(&task->network.listeners, loaded, bindings, &task->files, error))
        return false;

    /* Then what may block. A signal still kills cordon, and nothing has been changed yet. */
    if (!trust_check(loaded, description->allows_network, error))
        return false;
    if (!secrets_open(&task->secrets, &description->secrets, loaded, error))
        return false;
    if (!start_files(task, error))
        return false;
    if (!advice_open(&task->advice, &task->files, error))
        return false;

    /* From here on signals arrive through the loop, and so nothing may block. */
    if (!signals_catch(&task->signals, description->forwards_signals, error))
        return false;
    if (!start_log(task, error))
        return false;
    if (!start_plan(task, error))
        return false;

    const char *socket_path = description->control_socket;
    if (socket_path && !control_socket_listen(&task->control, socket_path, error))
        return false;
    if (loaded->networked && !start_network(task, error))
        return false;

    timings_mark(&task->timings, "grants");
    return true;
}

/* The guest. */

struct ending task_guest_ending(const struct task *task)
{
    const struct loaded_task *loaded = &task->loaded;
    return ending_of_outcome(&task->monitor.answer.outcome, &loaded->limits, loaded->table.program);
}

void task_hear_monitor(void *context)
{
    struct task *task = context;

    /* It must not wait: an earlier callback of the turn may have taken the message that poll saw.
     */
    monitor_read(&task->monitor, 0);

    limits_notice_throttles(&task->clock, &task->log);
    if (task->monitor.heard[MESSAGE_HALTED] || task->monitor.heard[MESSAGE_ENDED])
        life_end(&task->life, task_guest_ending(task));
    terminal_take(&task->terminal);
}

static void start_clock(struct task *task)
{
    pid_t helpers[HELPERS_MAX];
    size_t count = 0;
    helpers[count++] = task->network.gateway.process.pid;
    helpers[count++] = task->network.broker.helper.process.pid;
    for (size_t i = 0; i < task->files.count; i++)
        helpers[count++] = task->files.grants[i].unpacker.process.pid;

    limits_start(&task->clock, helpers, count);
}

static bool boot(struct task *task, const int streams[3], struct error *error)
{
    start_clock(task);
    if (!task_give_to_monitor(task, streams, error))
        return false;
    task->life.booted = true;

    if (task->loaded.networked)
        close_fd(&task->network.frames); /* so that the gateway sees the monitor go */
    loop_watch(&task->life.loop, &task->monitor_watch, task->monitor.channel, POLLIN,
               task_hear_monitor, task);
    handover_prepare(&task->handover);
    timings_mark(&task->timings, "handover");
    return true;
}

bool task_start(struct task *task, const int streams[3], struct error *error)
{
    timings_mark(&task->timings, "spawn");

    if (!task_load(task, error))
        return false;

    if (!start_choose(&task->start, task->terminal.relayed, error))
        return false;
    if (start_checkpoint_digest(&task->start))
        timings_mark(&task->timings, "checkpoint");

    if (!task_open_grants(task, error))
        return false;
    if (!start_compare_bindings(&task->start, error))
        return false;
    return boot(task, streams, error);
}
