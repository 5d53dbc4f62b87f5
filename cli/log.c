/* `cordon log show` and `cordon log verify`. Both check all that they read. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "launcher/log/envelope.h"
#include "launcher/log/reader.h"
#include "launcher/log/story.h"
#include "policy/review/describe.h"

#define PRINT_SIZE (64 * KIB)

enum {
    STATUS_BAD = 1,
    STATUS_CUT = 2
};

struct check {
    const char *path;
    struct log_reader reader;
    json_t *receipt; /* the predicate, once its signature holds */
    bool has_head;
    struct digest head;
    uint64_t head_record; /* the one that has that hash, or 0 */
    struct buffer out;
    struct error error;
};

static json_t *load_object(const char *path, struct error *error)
{
    struct buffer text = {0};
    json_t *object = NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !read_to_end(fd, &text, RECEIPT_SIZE_MAX))
        error_set(error, true, "cannot read %s", path);
    else if (!(object = json_parse_object(text.data, text.size, error)))
        error_set(error, false, "%s is %s", path, error->text);
    if (fd >= 0)
        close(fd);
    buffer_free(&text);
    return object;
}

/* A receipt vouches for a head, just as --head does. */
static int open_receipt(struct check *check, const char *path, const char *keys_path)
{
    struct error *error = &check->error;
    json_t *jwks = keys_path ? load_object(keys_path, error) : public_keys(KEY_RECEIPT, error);
    json_t *envelope = jwks ? load_object(path, error) : NULL;
    check->receipt = envelope ? envelope_open(envelope, jwks, error) : NULL;
    int status = check->receipt ? EXIT_SUCCESS : envelope ? STATUS_BAD : STATUS_REFUSED;
    json_decref(envelope);
    json_decref(jwks);

    struct digest head;
    if (check->receipt && (!digest_parse(json_get_text(check->receipt, "log_head") ?: "", &head) ||
                           (check->has_head && !digest_equal(&head, &check->head)))) {
        error_set(error, false, "it names another head");
        status = STATUS_BAD;
    } else if (check->receipt) {
        check->has_head = true;
        check->head = head;
    }
    if (status == STATUS_BAD)
        error_set(error, false, "the receipt %s is bad: %s", path, error->text);
    return status;
}

static bool check_head(struct check *check)
{
    const char *source = check->receipt ? "the receipt" : "--head";
    if (!check->has_head || (check->head_record && check->head_record == check->reader.count))
        return true;
    if (!check->head_record)
        return fail(&check->error,
                    "no record has the hash that %s names, so the log was cut or "
                    "rewritten, or is another task's",
                    source);
    return fail(&check->error,
                "%s vouches only for records 1 to %" PRIu64
                ", and more follow; if they are a later "
                "task's, check the output of `head -n %" PRIu64 "`",
                source, check->head_record, check->head_record);
}

static bool check_receipt_facts(struct check *check)
{
    const struct {
        const char *name;
        const json_t *record;
    } facts[] = {{"image", check->reader.start},
                 {"backend", check->reader.start},
                 {"task", check->reader.start},
                 {"exit", check->reader.record}};
    for (size_t i = 0; check->receipt && i < ARRAY_COUNT(facts); i++)
        if (!json_equal(json_object_get(check->receipt, facts[i].name),
                        json_object_get(facts[i].record, facts[i].name)))
            return fail(&check->error, "the receipt and the log disagree on \"%s\"", facts[i].name);
    return true;
}

static int read_log(struct check *check, bool show)
{
    enum log_state state;
    while ((state = log_next(&check->reader, &check->error)) == LOG_RECORD) {
        if (check->has_head && digest_equal(&check->head, &check->reader.head))
            check->head_record = check->reader.count;
        if (show)
            story_tell(&check->out, check->reader.record);
        if (check->out.size >= PRINT_SIZE && print_and_free(&check->out, 0) != 0) {
            error_set(&check->error, false, "the rest is not shown");
            return STATUS_REFUSED;
        }
    }
    if (state == LOG_UNREADABLE)
        return STATUS_REFUSED;
    if (state == LOG_BAD || !check_head(check) || !check_receipt_facts(check))
        return STATUS_BAD;
    return state == LOG_CUT ? STATUS_CUT : EXIT_SUCCESS;
}

static int check_log(struct check *check, bool show)
{
    check->reader.fd = open(check->path, O_RDONLY | O_CLOEXEC);
    if (check->reader.fd < 0) {
        error_set(&check->error, true, "cannot open %s", check->path);
        return STATUS_REFUSED;
    }
    int status = read_log(check, show);
    close(check->reader.fd);
    if (status != EXIT_SUCCESS)
        error_set(&check->error, false, "%s: %s", check->path, check->error.text);
    else if (!show)
        describe_line(&check->out, 0, "%s: intact and finished, %" PRIu64 " records, head %s%s",
                      check->path, check->reader.count, digest_format(&check->reader.head).text,
                      check->receipt ? "; the receipt's signature holds" : "");
    return status;
}

int command_log(const struct options *options)
{
    const char *action = options->operands.items[0];
    const char *receipt = option_value(options, OPTION_RECEIPT);
    const char *keys = option_value(options, OPTION_KEY);
    bool show = strcmp(action, "show") == 0;
    if ((!show && strcmp(action, "verify") != 0) || (keys && !receipt)) {
        say("log takes show|verify FILE [--head HASH] [--receipt FILE [--key JWKS]]");
        return STATUS_REFUSED;
    }
    struct check check = {.path = options->operands.items[1]};
    const struct digest *head = option_digest(options, OPTION_HEAD);
    if (head) {
        check.has_head = true;
        check.head = *head;
    }
    int status = receipt ? open_receipt(&check, receipt, keys) : EXIT_SUCCESS;
    if (status == EXIT_SUCCESS)
        status = check_log(&check, show);
    /* To show the log of a task that still runs is no failure. */
    int final = print_and_free(&check.out, show && status == STATUS_CUT ? EXIT_SUCCESS : status);
    if (status != EXIT_SUCCESS)
        say("%s", check.error.text);
    log_reader_free(&check.reader);
    json_decref(check.receipt);
    return final;
}
