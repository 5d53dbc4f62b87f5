/* `cordon log show` and `cordon log verify`. Both check all that they read (docs/audit.md). */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "launcher/log/envelope.h"
#include "launcher/log/reader.h"
#include "launcher/log/story.h"
#include "policy/review/describe.h"

#define PRINT_SIZE (64 * KIB)

/* The exit statuses. */
enum finding {
    FOUND_INTACT = EXIT_SUCCESS,
    FOUND_BAD = 1,
    FOUND_CUT = 2, /* intact, but with no last record */
    NOT_CHECKED = STATUS_REFUSED,
};

struct check {
    const char *path;
    bool shows;

    /* What vouches for the log from outside. */
    json_t *receipt; /* the predicate, once its signature holds */
    bool has_head;
    struct digest head;

    struct log_reader reader;
    uint64_t head_record; /* the one that has that hash, or 0 */
    struct buffer out;
};

static json_t *load_object(const char *path, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!read_path(path, &text, RECEIPT_SIZE_MAX)) {
        error_set(error, true, "cannot read %s", path);
        return NULL;
    }

    json_t *object = json_parse_object(text.data, text.size, error);
    if (!object)
        error_set(error, false, "%s is %s", path, error->text);
    return object;
}

/* A receipt vouches for a head, just as --head does. If both are given they must agree. */
static bool accept_receipt(struct check *check, json_t *envelope, json_t *jwks, struct error *error)
{
    check->receipt = envelope_open(envelope, jwks, error);
    if (!check->receipt)
        return false;

    struct digest head;
    if (!digest_parse(json_get_text(check->receipt, "log_head") ?: "", &head))
        return fail(error, "it names no head");
    if (check->has_head && !digest_equal(&head, &check->head))
        return fail(error, "it names another head");

    check->has_head = true;
    check->head = head;
    return true;
}

/* Without `keys_path`, the receipt must be the user's own. */
static enum finding open_receipt(struct check *check, const char *path, const char *keys_path,
                                 struct error *error)
{
    json_auto_t *jwks = keys_path ? load_object(keys_path, error) : public_keys(KEY_RECEIPT, error);
    if (!jwks)
        return NOT_CHECKED;
    json_auto_t *envelope = load_object(path, error);
    if (!envelope)
        return NOT_CHECKED;

    if (!accept_receipt(check, envelope, jwks, error)) {
        error_set(error, false, "the receipt %s is bad: %s", path, error->text);
        return FOUND_BAD;
    }
    return FOUND_INTACT;
}

static bool check_head(const struct check *check, struct error *error)
{
    const char *source = check->receipt ? "the receipt" : "--head";
    uint64_t record = check->head_record;

    if (record == 0)
        return fail(error,
                    "no record has the hash that %s names, so the log was cut or rewritten, or is "
                    "another task's",
                    source);
    if (record != check->reader.count)
        return fail(error,
                    "%s vouches only for records 1 to %" PRIu64 ", and more follow; if they are a "
                    "later task's, check the output of `head -n %" PRIu64 "`",
                    source, record, record);
    return true;
}

static bool check_receipt_facts(const struct check *check, struct error *error)
{
    const json_t *first = check->reader.start;
    const json_t *last = check->reader.record;
    const struct {
        const char *name;
        const json_t *record;
    } facts[] = {{"image", first}, {"backend", first}, {"task", first}, {"exit", last}};

    for (size_t i = 0; i < ARRAY_COUNT(facts); i++) {
        const char *name = facts[i].name;
        if (!json_equal(json_object_get(check->receipt, name),
                        json_object_get(facts[i].record, name)))
            return fail(error, "the receipt and the log disagree on \"%s\"", name);
    }
    return true;
}

static bool take_record(struct check *check, struct error *error)
{
    if (check->has_head && digest_equal(&check->head, &check->reader.head))
        check->head_record = check->reader.count;
    if (check->shows)
        story_tell(&check->out, check->reader.record);

    if (check->out.size < PRINT_SIZE)
        return true;
    if (print_and_free(&check->out, EXIT_SUCCESS) != EXIT_SUCCESS)
        return fail(error, "the rest is not shown");
    return true;
}

static enum finding read_log(struct check *check, struct error *error)
{
    enum log_state state;
    while ((state = log_next(&check->reader, error)) == LOG_RECORD)
        if (!take_record(check, error))
            return NOT_CHECKED;

    if (state == LOG_UNREADABLE)
        return NOT_CHECKED;
    if (state == LOG_BAD)
        return FOUND_BAD;
    if (check->has_head && !check_head(check, error))
        return FOUND_BAD;
    if (check->receipt && !check_receipt_facts(check, error))
        return FOUND_BAD;
    return state == LOG_CUT ? FOUND_CUT : FOUND_INTACT;
}

static enum finding check_log(struct check *check, struct error *error)
{
    CLEANUP(close_fd) int fd = open(check->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_set(error, true, "cannot open %s", check->path);
        return NOT_CHECKED;
    }

    check->reader.fd = fd;
    enum finding finding = read_log(check, error);
    if (finding != FOUND_INTACT)
        error_set(error, false, "%s: %s", check->path, error->text);
    else if (!check->shows)
        describe_line(&check->out, 0, "%s: intact and finished, %" PRIu64 " records, head %s%s",
                      check->path, check->reader.count, digest_format(&check->reader.head).text,
                      check->receipt ? "; the receipt's signature holds" : "");
    return finding;
}

int command_log(const struct options *options)
{
    const char *action = options->operands.items[0];
    const char *receipt = option_value(options, OPTION_RECEIPT);
    const char *keys = option_value(options, OPTION_KEY);
    const struct digest *head = option_digest(options, OPTION_HEAD);

    struct check check = {.path = options->operands.items[1], .shows = strcmp(action, "show") == 0};
    if ((!check.shows && strcmp(action, "verify") != 0) || (keys && !receipt)) {
        say("log takes show|verify FILE [--head HASH] [--receipt FILE [--key JWKS]]");
        return STATUS_REFUSED;
    }
    if (head) {
        check.has_head = true;
        check.head = *head;
    }

    struct error error;
    enum finding finding = FOUND_INTACT;
    if (receipt)
        finding = open_receipt(&check, receipt, keys, &error);
    if (finding == FOUND_INTACT)
        finding = check_log(&check, &error);

    /* To show the log of a task that still runs is no failure. */
    bool is_excused = check.shows && finding == FOUND_CUT;
    int status = print_and_free(&check.out, is_excused ? EXIT_SUCCESS : (int)finding);
    if (finding != FOUND_INTACT)
        say("%s", error.text);

    log_reader_free(&check.reader);
    json_decref(check.receipt);
    return status;
}
