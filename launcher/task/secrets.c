#include "launcher/task/secrets.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/log/notices.h"
#include "launcher/task/job.h"
#include "launcher/task/secret_text.h"
#include "net/launcher_protocol.h"

#define PROGRAM_SECONDS 60
#define EARLY_NS_MAX    (300 * NS_PER_SECOND)
#define SOON_NS         (NS_PER_SECOND / 4)
#define RETRY_NS        (5 * NS_PER_SECOND) /* once the secret has expired */
#define NAP_NS_MAX      (10 * NS_PER_SECOND)

#define FROM_VARIABLE "env:"
#define FROM_FILE     "file:"
#define FROM_PROGRAM  "cmd:"

struct secret {
    struct secret *next;
    struct secrets *owner;
    const struct grant *grant;
    const char *source; /* one of those three, and then a place */

    struct buffer value; /* of a variable or a file, until it is sent */
    int64_t expires;     /* Unix seconds, or 0 */
    bool sent;

    /* For one that comes from a program. */
    struct job job;
    struct watch renewal;
    uint64_t renew_at; /* nanoseconds of Unix time */
    bool failing;      /* the last renewal failed, and the operator has been told */
};

static const char *source_in(const char *pair)
{
    return strchr(pair, '=') + 1;
}

/* The name of the variable, file or program. */
static const char *place_of(const char *source)
{
    return strchr(source, ':') + 1;
}

static void name_in_error(const struct secret *secret, struct error *error)
{
    error_set(error, false, "the secret of %s, from %s: %s", secret->grant->name, secret->source,
              error->text);
}

/* Turns what the source gave into the bare value, in place, and notes when that expires. */
static bool accept_text(struct secret *secret, struct buffer *text, struct error *error)
{
    int64_t expires;
    if (!secret_text_parse(text, time(NULL), &expires, error))
        return false;
    if (!secret_check(secret->grant, text->data, error))
        return false;

    secret->expires = expires;
    return true;
}

static void send_value(struct secret *secret, struct buffer *value)
{
    json_t *message = json_pack("{ss ss ss}", "type", "secret", "grant", secret->grant->name,
                                "value", value->data);
    if (secret->expires)
        json_set_integer(message, "expires", (uint64_t)secret->expires);
    explicit_bzero(value->data, value->size);

    secret->sent = true;
    broker_tell(secret->owner->broker, message);
}

/* Secrets from programs. */

/*
 * The next run comes halfway to the expiry, or five minutes before it if that is later. So a
 * failure leaves time for more tries.
 */
static void plan_renewal(struct secret *secret)
{
    if (!secret->expires)
        return;

    uint64_t now = clock_ns(CLOCK_REALTIME);
    uint64_t expiry = MIN((uint64_t)secret->expires, INT64_MAX / NS_PER_SECOND) * NS_PER_SECOND;
    uint64_t wait = RETRY_NS;
    if (expiry > now) {
        uint64_t left = expiry - now;
        uint64_t early = MIN(left / 2, EARLY_NS_MAX);
        wait = MAX(left - early, SOON_NS);
    }

    secret->renew_at = now + wait;
    secret->renewal.deadline = loop_now();
}

/* Without a first value the task cannot start. Later, the old one serves until it expires. */
static void note_failure(struct secret *secret, struct error *error)
{
    name_in_error(secret, error);
    if (!secret->sent)
        life_fail(secret->owner->life, error);
    else if (!secret->failing)
        notice_say("cannot renew %s; trying again", error->text);

    secret->failing = true;
    plan_renewal(secret);
}

static bool accept_output(struct secret *secret, int status, struct buffer *output,
                          struct error *error)
{
    if (status == JOB_TIMED_OUT)
        return fail(error, "it gave no answer in %d seconds", PROGRAM_SECONDS);
    if (status == JOB_TOO_MUCH)
        return fail(error, "it printed more than %llu bytes", JOB_OUTPUT_MAX);
    if (status != 0)
        return fail(error, "it ended with status %d", status);
    return accept_text(secret, output, error);
}

static void program_ended(void *context, int status, struct buffer *output)
{
    struct secret *secret = context;
    struct error error;
    if (!accept_output(secret, status, output, &error)) {
        note_failure(secret, &error);
        return;
    }

    send_value(secret, output);
    secret->failing = false;
    plan_renewal(secret);
}

static void run_program_when_due(void *context)
{
    struct secret *secret = context;

    /* The loop's clock stands still while the host sleeps, so the wall clock is looked at often. */
    uint64_t now = clock_ns(CLOCK_REALTIME);
    if (now < secret->renew_at) {
        secret->renewal.deadline = loop_now() + MIN(secret->renew_at - now, NAP_NS_MAX);
        return;
    }

    struct loop *loop = &secret->owner->life->loop;
    const struct buffer no_input = {0};
    struct error error;
    secret->job = (struct job){.done = program_ended, .context = secret};
    if (job_start(&secret->job, loop, place_of(secret->source), &no_input, &error))
        secret->job.watch.deadline = loop_now() + PROGRAM_SECONDS * NS_PER_SECOND;
    else
        note_failure(secret, &error);
}

/* Opening the sources. */

static bool open_source(struct secret *secret, struct error *error)
{
    const char *place = place_of(secret->source);
    if (text_starts_with(secret->source, FROM_PROGRAM))
        return job_check_program(place, error);

    if (text_starts_with(secret->source, FROM_FILE)) {
        if (!read_path(place, &secret->value, JOB_OUTPUT_MAX))
            return fail_errno(error, "cannot read it");
    } else {
        const char *value = getenv(place);
        if (!value)
            return fail(error, "the variable is not set; was it exported?");
        buffer_append_text(&secret->value, value);
    }
    return accept_text(secret, &secret->value, error);
}

static bool open_secret(struct secrets *secrets, const struct grant *grant,
                        const struct words *pairs, struct error *error)
{
    const char *pair = pairs_find(pairs->items, pairs->count, grant->name);
    if (!pair)
        return fail(error,
                    "the grant %s needs a secret: give --secret %s=env:VAR, file:PATH or "
                    "cmd:PROGRAM, or leave it out with --without %s",
                    grant->name, grant->name, grant->name);

    struct secret *secret = xcalloc(1, sizeof *secret);
    *secret = (struct secret){
        .next = secrets->first, .owner = secrets, .grant = grant, .source = source_in(pair)};
    secrets->first = secret;

    if (open_source(secret, error))
        return true;
    name_in_error(secret, error);
    return false;
}

/* Until the name is known to be a grant's, it may be a piece of a secret, and is not repeated. */
static bool check_pair(const char *pair, const struct table *table, struct error *error)
{
    CLEANUP(free_text) char *name = xstrndup(pair, strcspn(pair, "="));
    const struct grant *grant = table_grant(table, name);
    if (!grant || !grant_needs_secret(grant))
        return fail(error, "--secret: no grant of that name has a `secret`; see `cordon inspect`");

    const char *source = source_in(pair);
    if (!text_starts_with(source, FROM_VARIABLE) && !text_starts_with(source, FROM_FILE) &&
        !text_starts_with(source, FROM_PROGRAM))
        return fail(error,
                    "--secret %s takes env:VAR, file:PATH or cmd:PROGRAM, never the secret itself",
                    grant->name);
    return true;
}

/* So that no child inherits it, under this name or any other, and /proc no longer shows it. */
static void drop_variable(const char *name)
{
    const char *given = getenv(name);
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
    explicit_bzero(value, strlen(value));
}

bool secrets_open(struct secrets *secrets, const struct words *pairs,
                  const struct loaded_task *loaded, struct error *error)
{
    const struct table *table = &loaded->table;
    if (pairs->count > 0)
        prctl(PR_SET_DUMPABLE, 0); /* no core file */

    for (size_t i = 0; i < pairs->count; i++)
        if (!check_pair(pairs->items[i], table, error))
            return false;

    for (size_t i = 0; i < table->grant_count; i++) {
        const struct grant *grant = &table->grants[i];
        if (!loaded_has_network_grant(loaded, grant) || !grant_needs_secret(grant))
            continue;
        if (!open_secret(secrets, grant, pairs, error))
            return false;
    }

    /* Last, because two grants may share a variable. */
    for (size_t i = 0; i < pairs->count; i++)
        if (text_starts_with(source_in(pairs->items[i]), FROM_VARIABLE))
            drop_variable(place_of(source_in(pairs->items[i])));
    return true;
}

bool secrets_start(struct secrets *secrets)
{
    struct life *life = secrets->life;
    for (struct secret *secret = secrets->first; secret; secret = secret->next) {
        if (life_has_ended(life))
            return false;

        if (text_starts_with(secret->source, FROM_PROGRAM)) {
            loop_watch(&life->loop, &secret->renewal, -1, 0, run_program_when_due, secret);
            run_program_when_due(secret);
        } else {
            send_value(secret, &secret->value);
        }
    }

    for (const struct secret *secret = secrets->first; secret; secret = secret->next)
        life_await(life, &secret->sent);
    return !life_has_ended(life);
}

void secrets_stop(struct secrets *secrets)
{
    for (struct secret *secret = secrets->first; secret; secret = secret->next) {
        job_stop(&secret->job);
        secret->renewal.deadline = 0;
    }
}
