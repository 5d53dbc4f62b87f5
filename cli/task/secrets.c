#include "cli/task/secrets.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "cli/task/secret_text.h"
#include "cli/task/task.h"
#include "net/launcher_protocol.h"

#define COMMAND_SECONDS 60
#define EARLY_NS_MAX    (300 * NS_PER_SECOND)
#define SOON_NS         (NS_PER_SECOND / 4)
#define RETRY_NS        (5 * NS_PER_SECOND) /* once the secret has expired */
#define NAP_NS_MAX      (10 * NS_PER_SECOND)

static const char *after_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool blame(const struct secret *secret, struct error *error)
{
    return fail(error, "the secret of %s, from %s: %s", secret->grant->name, secret->source,
                error->text);
}

static bool accept_text(struct secret *secret, struct buffer *text, struct error *error)
{
    int64_t expires;
    if (!secret_text_parse(text, time(NULL), &expires, error) ||
        !secret_check(secret->grant, text->data, error))
        return false;
    secret->expires = expires;
    return true;
}

static bool send_value(struct secret *secret, struct buffer *value)
{
    json_t *message = json_pack("{ss ss ss}", "type", "secret", "grant", secret->grant->name,
                                "value", value->data);
    if (secret->expires)
        json_object_set_new(message, "expires", json_integer(secret->expires));
    explicit_bzero(value->data, value->size);
    secret->sent = true;
    return network_tell(secret->task, message);
}

/* Halfway to the expiry, or five minutes before it if that is later: a failure leaves more tries.
 */
static void plan_renewal(struct secret *secret)
{
    uint64_t now = clock_ns(CLOCK_REALTIME);
    uint64_t expiry = MIN((uint64_t)secret->expires, INT64_MAX / NS_PER_SECOND) * NS_PER_SECOND;
    uint64_t left = expiry > now ? expiry - now : 0;
    secret->renew_at = now + (left ? MAX(left - MIN(left / 2, EARLY_NS_MAX), SOON_NS) : RETRY_NS);
    secret->renewal.deadline = secret->expires ? loop_now() : 0;
}

static void command_failed(struct secret *secret, struct error *error)
{
    blame(secret, error);
    if (!secret->sent) {
        secret->task->error = *error;
        task_fail(secret->task);
    } else if (!secret->failing) {
        notice_say("cannot renew %s; trying again", error->text);
    }
    secret->failing = true;
    plan_renewal(secret);
}

static void command_ended(void *context, int status, struct buffer *output)
{
    struct secret *secret = context;
    struct error error;
    if (status == JOB_TIMED_OUT)
        error_set(&error, false, "it gave no answer in %d seconds", COMMAND_SECONDS);
    else if (status == JOB_TOO_MUCH)
        error_set(&error, false, "it printed more than %llu bytes", JOB_OUTPUT_MAX);
    else if (status)
        error_set(&error, false, "it ended with status %d", status);
    if (status || !accept_text(secret, output, &error)) {
        command_failed(secret, &error);
        return;
    }
    secret->failing = false;
    send_value(secret, output);
    plan_renewal(secret);
}

/* The loop's clock stands still while the host sleeps, so the wall clock is looked at often. */
static void run_command_when_due(void *context, int events)
{
    (void)events;
    struct secret *secret = context;
    uint64_t now = clock_ns(CLOCK_REALTIME);
    struct error error;
    if (now < secret->renew_at)
        secret->renewal.deadline = loop_now() + MIN(secret->renew_at - now, NAP_NS_MAX);
    else if (!job_start(&secret->job, &secret->task->loop, after_prefix(secret->source, "cmd:"),
                        &(struct buffer){0}, loop_now() + COMMAND_SECONDS * NS_PER_SECOND, &error))
        command_failed(secret, &error);
}

static bool read_source(struct secret *secret, struct error *error)
{
    const char *variable = after_prefix(secret->source, "env:");
    const char *path = after_prefix(secret->source, "file:");
    if (variable) {
        const char *value = getenv(variable);
        if (!value)
            return fail(error, "the variable is not set; was it exported?");
        buffer_append_text(&secret->value, value);
    } else {
        int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
        bool whole = (fd >= 0 && read_to_end(fd, &secret->value, JOB_OUTPUT_MAX)) ||
                     fail_errno(error, "cannot read it");
        close(fd);
        if (!whole)
            return false;
    }
    return accept_text(secret, &secret->value, error);
}

static bool open_secret(struct task *task, const struct grant *grant)
{
    const char *source = option_lookup(task->options, OPTION_SECRET, grant->name);
    if (!source)
        return fail(&task->error,
                    "the grant %s needs a secret: give --secret %s=env:VAR, file:PATH or "
                    "cmd:PROGRAM, or leave it out with --without %s",
                    grant->name, grant->name, grant->name);
    struct secret *secret = &task->secrets.list[task->secrets.count++];
    *secret = (struct secret){
        .task = task,
        .grant = grant,
        .source = source,
        .job = {.done = command_ended, .context = secret},
        .renewal = {.ready = run_command_when_due, .context = secret},
    };
    const char *program = after_prefix(source, "cmd:");
    return (program ? job_check_program(program, &task->error)
                    : read_source(secret, &task->error)) ||
           blame(secret, &task->error);
}

static bool check_option(struct task *task, const char *pair)
{
    char *name = xstrndup(pair, strcspn(pair, "="));
    const char *source = pair + strlen(name) + 1;
    const struct grant *grant = table_grant(&task->table, name);
    bool valid = true;
    if (!grant || !grant_needs_secret(grant))
        valid = fail(&task->error, "--secret: no grant of that name has a `secret`; "
                                   "see `cordon inspect`");
    else if (!after_prefix(source, "env:") && !after_prefix(source, "file:") &&
             !after_prefix(source, "cmd:"))
        valid = fail(&task->error,
                     "--secret %s takes env:VAR, file:PATH or cmd:PROGRAM, never the secret itself",
                     name);
    free(name);
    return valid;
}

/* So that no child inherits it, under this name or any other, and /proc no longer shows it. */
static void drop_variable(const char *name)
{
    char *value = name && getenv(name) ? xstrdup(getenv(name)) : NULL;
    if (!value)
        return;
    char **kept = environ;
    for (char **entry = environ; *entry; entry++) {
        char *equals = strchr(*entry, '=');
        if (equals && strcmp(equals + 1, value) == 0)
            explicit_bzero(equals + 1, strlen(value));
        else
            *kept++ = *entry;
    }
    *kept = NULL;
    free(value);
}

bool secrets_open(struct task *task)
{
    const struct words *given = &task->options->given[OPTION_SECRET];
    if (given->count) {
        prctl(PR_SET_DUMPABLE, 0); /* no core file */
        task->secrets.list = xcalloc(given->count, sizeof *task->secrets.list);
    }
    for (size_t i = 0; i < given->count; i++)
        if (!check_option(task, given->items[i]))
            return false;
    for (size_t i = 0; i < task->table.grant_count; i++) {
        const struct grant *grant = &task->table.grants[i];
        if (task_has_network_grant(task, grant) && grant_needs_secret(grant) &&
            !open_secret(task, grant))
            return false;
    }
    for (size_t i = 0; i < given->count; i++)
        drop_variable(after_prefix(strchr(given->items[i], '=') + 1, "env:"));
    return true;
}

bool secrets_start(struct task *task)
{
    for (size_t i = 0; i < task->secrets.count; i++) {
        struct secret *secret = &task->secrets.list[i];
        if (!secret->value.size) {
            loop_add(&task->loop, &secret->renewal);
            run_command_when_due(secret, 0);
        } else if (!send_value(secret, &secret->value)) {
            return false;
        }
    }
    return true;
}

bool secrets_all_sent(const struct task *task)
{
    for (size_t i = 0; i < task->secrets.count; i++)
        if (!task->secrets.list[i].sent)
            return false;
    return true;
}

void secrets_stop(struct task *task)
{
    for (size_t i = 0; i < task->secrets.count; i++) {
        job_stop(&task->secrets.list[i].job);
        loop_remove(&task->loop, &task->secrets.list[i].renewal);
    }
}
