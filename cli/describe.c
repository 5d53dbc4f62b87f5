#include "cli/describe.h"

#include <string.h>

#include "base/text.h"
#include "policy/quantity.h"

#define APPROVAL_TIMEOUT_DEFAULT "10m"
#define APPROVAL_TIMEOUT_MS_MAX  (7 * 24 * 3600 * 1000ULL)

/* Without a spec or an image, the first word after "--" is the program. */
static void describe_what_runs(const struct options *options, struct task_description *description)
{
    struct image_request *image = &description->image;
    image->sources = options->given[OPTION_SOURCE];
    image->digest = option_digest(options, OPTION_DIGEST);
    image->container = option_value(options, OPTION_IMAGE);
    image->may_pull = option_is_given(options, OPTION_PULL);
    description->args = options->rest;

    if (options->operands.count > 0) {
        image->path = options->operands.items[0];
    } else if (options->rest.count > 0) {
        image->program = options->rest.items[0];
        description->args = (struct words){options->rest.items + 1, options->rest.count - 1};
    }
}

static bool parse_approval_timeout(const char *text, uint64_t *ms, struct error *error)
{
    if (!quantity_parse(&in_ms, text ?: APPROVAL_TIMEOUT_DEFAULT, ms, error))
        return fail(error, "--approval-timeout: %s", error->text);
    if (*ms == 0 || *ms > APPROVAL_TIMEOUT_MS_MAX)
        return fail(error, "--approval-timeout must be from 1ms to 7d");
    return true;
}

static bool check_combination(const struct task_description *description, struct error *error)
{
    const struct start_settings *start = &description->start;
    bool sets_up_program = start->warm || description->env.count > 0 || description->args.count > 0;
    if (start->checkpoint && sets_up_program)
        return fail(error, "--from resumes a running program: it takes no --warm, --env or ARG");
    if (description->forwards_signals && (start->warm || start->checkpoint))
        return fail(error, "--forward-signals needs a fresh guest: it takes no --warm or --from");
    if (start->digest && !start->checkpoint)
        return fail(error, "--from-digest needs --from");

    if (description->records.plan && description->approvals.program)
        return fail(error, "--plan sends no write, so give --approver to `cordon apply`");
    return true;
}

bool describe_task(const struct options *options, struct task_description *description,
                   struct error *error)
{
    *description = (struct task_description){
        .start.warm = option_is_given(options, OPTION_WARM),
        .start.checkpoint = option_value(options, OPTION_FROM),
        .start.digest = option_digest(options, OPTION_FROM_DIGEST),

        .bindings = options->given[OPTION_BIND],
        .env = options->given[OPTION_ENV],
        .limits = options->given[OPTION_LIMIT],
        .without = options->given[OPTION_WITHOUT],
        .secrets = options->given[OPTION_SECRET],
        .proxy = option_value(options, OPTION_PROXY),

        /* To name an image by its digest is to say that its grants have been reviewed. */
        .allows_network =
            option_is_given(options, OPTION_TRUST) || option_is_given(options, OPTION_DIGEST),
        .requires_hardware = option_is_given(options, OPTION_REQUIRE_HARDWARE),
        .approvals.program = option_value(options, OPTION_APPROVER),
        .control_socket = option_value(options, OPTION_CONTROL),
        .forwards_signals = option_is_given(options, OPTION_FORWARD_SIGNALS),

        .records.log = option_value(options, OPTION_LOG),
        .records.result = option_value(options, OPTION_RESULT),
        .records.receipt = option_value(options, OPTION_RECEIPT),
        .records.plan = option_value(options, OPTION_PLAN),
        .records.suggestion = option_value(options, OPTION_SUGGEST),
        .trace = option_is_given(options, OPTION_TRACE),
        .timings = option_is_given(options, OPTION_TIMINGS),
    };
    describe_what_runs(options, description);

    const char *timeout = option_value(options, OPTION_APPROVAL_TIMEOUT);
    if (!parse_approval_timeout(timeout, &description->approvals.timeout_ms, error))
        return false;

    const char *proxy = description->proxy;
    if (proxy && !text_is_utf8(proxy, strlen(proxy)))
        return fail(error, "--proxy takes a URL");
    return check_combination(description, error);
}
