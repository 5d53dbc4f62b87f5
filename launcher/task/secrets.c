#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "launcher/task/task.h"
#include "net/launcher_protocol.h"

#define COMMAND_SECONDS 60
#define EARLY_NS_MAX    (300 * NS_PER_SECOND)
#define SOON_NS         (NS_PER_SECOND / 4)
#define RETRY_NS        (5 * NS_PER_SECOND) /* once the secret has expired */
#define NAP_NS_MAX      (10 * NS_PER_SECOND)

struct secret {
    struct secret *next;
    struct task *task;
    const struct grant *grant;
    const char *source;
    struct buffer value; /* of a variable or a file, until it is sent */
    int64_t expires;     /* Unix seconds, or 0 */
    bool sent;
    bool failing; /* the last renewal failed, and the user has been told */
    struct job job;
    struct watch renewal;
    uint64_t renew_at; /* nanoseconds of Unix time */
};

static const char *after_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool blame(const struct secret *secret)
{
    struct error *error = &secret->task->error;
    return fail(error, "the secret of %s, from %s: %s", secret->grant->name, secret->source,
                error->text);
}

static bool accept_text(struct secret *secret, struct buffer *text)
{
    int64_t expires;
    if (!secret_text_parse(text, time(NULL), &expires, &secret->task->error) ||
        !secret_check(secret->grant, text->data, &secret->task->error))
        return false;
    secret->expires = expires;
    return true;
}

static bool send_value(struct secret *secret, struct buffer *value)
{
    json_t *message = json_pack("{ss ss ss}", "type", "secret", "grant", secret->grant->name,
                                "value", value->data);
    if (secret->expires)
        json_set_integer(message, "expires", (uint64_t)secret->expires);
    explicit_bzero(value->data, value->size);
    secret->sent = true;
    return network_tell(secret->task, message);
}

/*
 * After a run of its command. The next comes halfway to the expiry, or five minutes before it if
 * that is later: a failure leaves more tries.
 */
static void plan_renewal(struct secret *secret, bool failed)
{
    if (failed && !blame(secret) && !secret->sent)
        task_fail(secret->task);
    else if (failed && !secret->failing)
        notice_say("cannot renew %s; trying again", secret->task->error.text);
    secret->failing = failed;
    uint64_t now = clock_ns(CLOCK_REALTIME);
    uint64_t expiry = MIN((uint64_t)secret->expires, INT64_MAX / NS_PER_SECOND) * NS_PER_SECOND;
    uint64_t left = expiry > now ? expiry - now : 0;
    secret->renew_at = now + (left ? MAX(left - MIN(left / 2, EARLY_NS_MAX), SOON_NS) : RETRY_NS);
    secret->renewal.deadline = secret->expires ? loop_now() : 0;
}

static void command_ended(void *context, int status, struct buffer *output)
{
    struct secret *secret = context;
    struct error *error = &secret->task->error;
    if (status == JOB_TIMED_OUT)
        error_set(error, false, "it gave no answer in %d seconds", COMMAND_SECONDS);
    else if (status == JOB_TOO_MUCH)
        error_set(error, false, "it printed more than %llu bytes", JOB_OUTPUT_MAX);
    else if (status)
        error_set(error, false, "it ended with status %d", status);
    bool accepted = status == 0 && accept_text(secret, output);
    if (accepted)
        send_value(secret, output);
    plan_renewal(secret, !accepted);
}

/* The loop's clock stands still while the host sleeps, so the wall clock is looked at often. */
static void run_command_when_due(void *context)
{
    struct secret *secret = context;
    uint64_t now = clock_ns(CLOCK_REALTIME);
    secret->job = (struct job){.done = command_ended, .context = secret};
    if (now < secret->renew_at)
        secret->renewal.deadline = loop_now() + MIN(secret->renew_at - now, NAP_NS_MAX);
    else if (job_start(&secret->job, &secret->task->loop, after_prefix(secret->source, "cmd:"),
                       &(struct buffer){0}, &secret->task->error))
        secret->job.watch.deadline = loop_now() + COMMAND_SECONDS * NS_PER_SECOND;
    else
        plan_renewal(secret, true);
}

static bool open_source(struct secret *secret, struct error *error)
{
    const char *variable = after_prefix(secret->source, "env:");
    const char *path = after_prefix(secret->source, "file:");
    if (!variable && !path)
        return job_check_program(after_prefix(secret->source, "cmd:"), error);
    if (path && !read_path(path, &secret->value, JOB_OUTPUT_MAX))
        return fail_errno(error, "cannot read it");
    if (variable && !getenv(variable))
        return fail(error, "the variable is not set; was it exported?");
    buffer_printf(&secret->value, "%s", variable ? getenv(variable) : "");
    return accept_text(secret, &secret->value);
}

/* `pair` is the grant's --secret, or NULL. */
static bool open_secret(struct task *task, const struct grant *grant, const char *pair)
{
    if (!pair)
        return fail(&task->error,
                    "the grant %s needs a secret: give --secret %s=env:VAR, file:PATH or "
                    "cmd:PROGRAM, or leave it out with --without %s",
                    grant->name, grant->name, grant->name);
    struct secret *secret = xcalloc(1, sizeof *secret);
    *secret = (struct secret){task->secrets, task, grant, .source = strchr(pair, '=') + 1};
    task->secrets = secret;
    return open_source(secret, &task->error) || blame(secret);
}

static bool check_option(struct task *task, const char *pair)
{
    CLEANUP(free_text) char *name = xstrndup(pair, strcspn(pair, "="));
    const char *source = pair + strlen(name) + 1;
    const struct grant *grant = table_grant(&task->table, name);
    if (!grant || !grant_needs_secret(grant))
        return fail(&task->error,
                    "--secret: no grant of that name has a `secret`; see `cordon inspect`");
    return after_prefix(source, "env:") || after_prefix(source, "file:") ||
           after_prefix(source, "cmd:") ||
           fail(&task->error,
                "--secret %s takes env:VAR, file:PATH or cmd:PROGRAM, never the secret itself",
                name);
}

/* So that no child inherits it, under this name or any other, and /proc no longer shows it. */
static void drop_variable(const char *name)
{
    const char *given = name ? getenv(name) : NULL;
    if (!given)
        return;
    CLEANUP(free_text) char *value = xstrdup(given);
    char **kept = environ;
    for (char **entry = environ; *entry; entry++) {
        char *equals = strchr(*entry, '=');
        if (equals && strcmp(equals + 1, value) == 0)
            explicit_bzero(equals + 1, strlen(value));
        else
            *kept++ = *entry;
    }
    *kept = NULL;
}

bool secrets_open(struct task *task)
{
    const struct words *given = &task->options->given[OPTION_SECRET];
    if (given->count)
        prctl(PR_SET_DUMPABLE, 0); /* no core file */
    for (size_t i = 0; i < given->count; i++)
        if (!check_option(task, given->items[i]))
            return false;
    for (size_t i = 0; i < task->table.grant_count; i++) {
        const struct grant *grant = &task->table.grants[i];
        if (task->networked >> i & 1 && grant_needs_secret(grant) &&
            !open_secret(task, grant, pairs_find(given->items, given->count, grant->name)))
            return false;
    }
    for (size_t i = 0; i < given->count; i++)
        drop_variable(after_prefix(strchr(given->items[i], '=') + 1, "env:"));
    return true;
}

bool secrets_start(struct task *task)
{
    for (struct secret *secret = task->secrets; secret; secret = secret->next) {
        loop_watch(&task->loop, &secret->renewal, -1, 0, run_command_when_due, secret);
        if (!secret->value.size)
            run_command_when_due(secret);
        else if (!send_value(secret, &secret->value))
            return false;
    }
    for (const struct secret *secret = task->secrets; secret; secret = secret->next)
        task_await(task, &secret->sent);
    return !task->ending.by;
}

void secrets_stop(struct task *task)
{
    for (struct secret *secret = task->secrets; secret; secret = secret->next) {
        job_stop(&secret->job);
        secret->renewal.deadline = 0;
    }
}
