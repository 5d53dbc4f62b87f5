/* `cordon log show` and `cordon log verify`. Both check all that they read. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "launcher/log/confine.h"
#include "launcher/log/envelope.h"
#include "launcher/log/reader.h"
#include "launcher/log/story.h"
#include "policy/keys.h"
#include "policy/review/describe.h"

#define PRINT_SIZE (64 * KIB)

/* Exit statuses, besides those of base/error.h. */
enum {
    STATUS_BAD = 1,
    STATUS_CUT = 2,
};

/* A file that has been read, and is parsed only in the jail. */
struct document {
    const char *path; /* or NULL, if none was given */
    struct buffer text;
};

struct check {
    bool shows; /* the records are printed */
    const char *path;
    struct log_reader reader;

    struct document envelope, keys;
    json_t *jwks;    /* those keys, or else the user's own */
    json_t *receipt; /* the predicate, once its signature holds */

    bool has_head; /* from --head or the receipt */
    struct digest head;
    uint64_t head_record; /* the one that has that hash, or 0 */

    struct buffer out;
};

static bool read_document(struct document *document, struct error *error)
{
    if (document->path && !read_path(document->path, &document->text, RECEIPT_SIZE_MAX))
        return fail_errno(error, "cannot read %s", document->path);
    return true;
}

static json_t *parse_document(const struct document *document, struct error *error)
{
    json_t *object = json_parse_object(document->text.data, document->text.size, error);

    if (!object)
        error_set(error, false, "%s is %s", document->path, error->text);
    return object;
}

static bool open_files(struct check *check, struct error *error)
{
    if (!read_document(&check->keys, error))
        return false;
    if (!read_document(&check->envelope, error))
        return false;

    if (check->envelope.path && !check->keys.path) {
        check->keys.path = "your own public key";
        if (!public_keys(KEY_RECEIPT, &check->keys.text, error))
            return false;
    }

    check->reader.fd = open(check->path, O_RDONLY | O_CLOEXEC);
    if (check->reader.fd < 0)
        return fail_errno(error, "cannot open %s", check->path);
    return true;
}

/* A receipt vouches for a head, just as --head does. */
static bool take_receipt(struct check *check, const json_t *envelope, struct error *error)
{
    check->receipt = envelope_open(envelope, check->jwks, error);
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

/* This, and the others that return an int, return an exit status. */
static int open_receipt(struct check *check, struct error *error)
{
    check->jwks = parse_document(&check->keys, error);
    if (!check->jwks)
        return STATUS_REFUSED;

    json_auto_t *envelope = parse_document(&check->envelope, error);
    if (!envelope)
        return STATUS_REFUSED;

    if (!take_receipt(check, envelope, error)) {
        error_set(error, false, "the receipt %s is bad: %s", check->envelope.path, error->text);
        return STATUS_BAD;
    }
    return EXIT_SUCCESS;
}

static bool check_head(const struct check *check, struct error *error)
{
    const char *source = check->receipt ? "the receipt" : "--head";

    if (!check->head_record)
        return fail(error,
                    "no record has the hash that %s names, so the log was cut or rewritten, or is "
                    "another task's",
                    source);
    if (check->head_record != check->reader.count)
        return fail(error,
                    "%s vouches only for records 1 to %" PRIu64 ", and more follow; if they are a "
                    "later task's, check the output of `head -n %" PRIu64 "`",
                    source, check->head_record, check->head_record);
    return true;
}

static bool check_receipt_facts(const struct check *check, struct error *error)
{
    const struct {
        const char *name;
        const json_t *record;
    } facts[] = {
        {"image", check->reader.start},
        {"backend", check->reader.start},
        {"task", check->reader.start},
        {"exit", check->reader.record},
    };

    for (size_t i = 0; i < ARRAY_COUNT(facts); i++) {
        const json_t *claimed = json_object_get(check->receipt, facts[i].name);
        const json_t *logged = json_object_get(facts[i].record, facts[i].name);

        if (!json_equal(claimed, logged))
            return fail(error, "the receipt and the log disagree on \"%s\"", facts[i].name);
    }
    return true;
}

static bool take_record(struct check *check, struct error *error)
{
    if (check->has_head && digest_equal(&check->head, &check->reader.head))
        check->head_record = check->reader.count;

    if (check->shows)
        story_tell(&check->out, check->reader.record);
    if (check->out.size >= PRINT_SIZE && print_and_free(&check->out, EXIT_SUCCESS) != EXIT_SUCCESS)
        return fail(error, "the rest is not shown");
    return true;
}

static int read_log(struct check *check, struct error *error)
{
    enum log_state state;

    while ((state = log_next(&check->reader, error)) == LOG_RECORD) {
        if (!take_record(check, error))
            return STATUS_REFUSED;
    }
    if (state == LOG_UNREADABLE)
        return STATUS_REFUSED;
    if (state == LOG_BAD)
        return STATUS_BAD;

    if (check->has_head && !check_head(check, error))
        return STATUS_BAD;
    if (check->receipt && !check_receipt_facts(check, error))
        return STATUS_BAD;
    return state == LOG_CUT ? STATUS_CUT : EXIT_SUCCESS;
}

static int run_check(struct check *check, struct error *error)
{
    if (!open_files(check, error))
        return STATUS_REFUSED;

    /* Nothing has been parsed before this. */
    if (!audit_confine(error))
        return STATUS_REFUSED;

    int status = check->envelope.path ? open_receipt(check, error) : EXIT_SUCCESS;
    if (status != EXIT_SUCCESS)
        return status;

    status = read_log(check, error);
    if (status != EXIT_SUCCESS)
        error_set(error, false, "%s: %s", check->path, error->text);
    else if (!check->shows)
        describe_line(&check->out, 0, "%s: intact and finished, %" PRIu64 " records, head %s%s",
                      check->path, check->reader.count, digest_format(&check->reader.head).text,
                      check->receipt ? "; the receipt's signature holds" : "");
    return status;
}

static void check_free(struct check *check)
{
    close_fd(&check->reader.fd);
    log_reader_free(&check->reader);
    buffer_free(&check->envelope.text);
    buffer_free(&check->keys.text);
    json_decref(check->jwks);
    json_decref(check->receipt);
}

int command_log(const struct options *options)
{
    const char *action = options->operands.items[0];
    CLEANUP(check_free)
    struct check check = {
        .shows = strcmp(action, "show") == 0,
        .path = options->operands.items[1],
        .reader.fd = -1,
        .envelope.path = option_value(options, OPTION_RECEIPT),
        .keys.path = option_value(options, OPTION_KEY),
    };

    bool is_known = check.shows || strcmp(action, "verify") == 0;
    if (!is_known || (check.keys.path && !check.envelope.path)) {
        say("log takes show|verify FILE [--head HASH] [--receipt FILE [--key JWKS]]");
        return STATUS_REFUSED;
    }

    const struct digest *head = option_digest(options, OPTION_HEAD);
    if (head) {
        check.has_head = true;
        check.head = *head;
    }

    struct error error;
    int found = run_check(&check, &error);

    /* To show the log of a task that still runs is no failure. */
    bool is_excused = check.shows && found == STATUS_CUT;
    int status = print_and_free(&check.out, is_excused ? EXIT_SUCCESS : found);
    if (found != EXIT_SUCCESS)
        say("%s", error.text);
    return status;
}
