/*
 * A record counts only once three things hold: it matches its own hash, it names the hash of the
 * one before, and its number is the next. So a record that was changed, added, removed or moved is
 * the first that fails. What the chain cannot show is that the end was cut off between two tasks.
 */
#include "launcher/log/reader.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "policy/audit.h"

#define READ_SIZE (256 * KIB)

/*
 * Reads on until the unused input holds a newline, and sets *newline to it. It is NULL if the file
 * ends first, or the line is too long for a record. False on an error.
 */
static bool find_newline(struct log_reader *reader, const char **newline)
{
    struct buffer *input = &reader->input;
    buffer_append_text(input, "");

    for (;;) {
        *newline = memchr(input->data + reader->used, '\n', input->size - reader->used);
        if (*newline)
            return true;

        buffer_consume(input, reader->used);
        reader->used = 0;
        if (input->size > AUDIT_RECORD_MAX)
            return true;

        ssize_t count = read(reader->fd, buffer_reserve(input, READ_SIZE), READ_SIZE);
        if (count <= 0)
            return count == 0;
        buffer_commit(input, (size_t)count);
    }
}

static bool check_place(const struct log_reader *reader, const json_t *record, struct error *error)
{
    if (json_get_integer(record, "version") != AUDIT_VERSION)
        return fail(error, "it is not of version %d, which this cordon reads", AUDIT_VERSION);

    json_int_t seq = json_get_integer(record, "seq");
    if ((uint64_t)seq != reader->count + 1)
        return fail(error, "it is numbered %lld, so records were removed, added or moved", seq);
    if (!json_text_is(record, "prev", digest_format(&reader->head).text))
        return fail(error, "it does not continue the chain, so it or the one before was replaced");

    const char *event = json_get_text(record, "event");
    if (!event || (!reader->in_task && strcmp(event, "start") != 0))
        return fail(error, "it belongs to no task");
    return true;
}

static void follow_tasks(struct log_reader *reader, json_t *record)
{
    if (json_text_is(record, "event", "start")) {
        if (reader->in_task && !reader->first_cut)
            reader->first_cut = reader->count;
        json_decref(reader->start);
        reader->start = json_incref(record);
    }
    reader->in_task = !json_text_is(record, "event", "end");
}

static bool take_record(struct log_reader *reader, const char *line, size_t size,
                        struct error *error)
{
    struct digest hash;
    if (!audit_line_hash(line, size, &hash)) {
        if (size > 0 && line[size - 1] == '\r')
            return fail(error, "its line ending was changed to CRLF");
        return fail(error, "it does not match its hash, so it was changed, or is no record");
    }

    json_auto_t *record = json_parse_object(line, size, error);
    if (!record)
        return false;
    if (!check_place(reader, record, error))
        return false;

    follow_tasks(reader, record);
    json_decref(reader->record);
    reader->record = json_incref(record);
    reader->head = hash;
    reader->count++;
    return true;
}

/* Whether bytes with no newline could be a record that a kill has cut short. */
static bool could_begin_record(const struct buffer *rest)
{
    static const char opening[] = "{\"version\":";

    return rest->size <= AUDIT_RECORD_MAX &&
           memcmp(rest->data, opening, MIN(rest->size, strlen(opening))) == 0;
}

static enum log_state judge_end(const struct log_reader *reader, struct error *error)
{
    const struct buffer *rest = &reader->input;

    if (!could_begin_record(rest)) {
        error_set(error, false, "record %" PRIu64 " is bad: it is no record", reader->count + 1);
        return LOG_BAD;
    }
    if (rest->size) {
        error_set(error, false, "it is cut in the middle of record %" PRIu64, reader->count + 1);
        return LOG_CUT;
    }
    if (!reader->count) {
        error_set(error, false, "it is cut before its first record");
        return LOG_CUT;
    }
    if (reader->first_cut || reader->in_task) {
        error_set(error, false,
                  "it is cut after record %" PRIu64 ": the task has no end record, so it still "
                  "runs, cordon was killed, or the rest was removed",
                  reader->first_cut ?: reader->count);
        return LOG_CUT;
    }
    return LOG_FINISHED;
}

enum log_state log_next(struct log_reader *reader, struct error *error)
{
    const char *newline;
    if (!find_newline(reader, &newline)) {
        error_set(error, true, "cannot read it");
        return LOG_UNREADABLE;
    }
    if (!newline)
        return judge_end(reader, error);

    const char *line = reader->input.data + reader->used;
    size_t size = (size_t)(newline - line);
    reader->used += size + 1;

    if (!take_record(reader, line, size, error)) {
        error_set(error, false, "record %" PRIu64 " is bad: %s", reader->count + 1, error->text);
        return LOG_BAD;
    }
    return LOG_RECORD;
}

void log_reader_free(struct log_reader *reader)
{
    buffer_free(&reader->input);
    json_decref(reader->record);
    json_decref(reader->start);
}
