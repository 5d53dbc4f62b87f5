#include "launcher/log/reader.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "policy/audit.h"

#define READ_SIZE (256 * KIB)

/* Reads on until the input holds a newline, too much, or all of the file. False on an error. */
static bool find_newline(struct log_reader *reader, const char **newline)
{
    struct buffer *input = &reader->input;
    buffer_append_text(input, "");
    while (!(*newline = memchr(input->data + reader->used, '\n', input->size - reader->used))) {
        buffer_consume(input, reader->used);
        reader->used = 0;
        ssize_t count = input->size > AUDIT_RECORD_MAX
                            ? 0
                            : read(reader->fd, buffer_reserve(input, READ_SIZE), READ_SIZE);
        if (count <= 0)
            return count == 0;
        buffer_commit(input, (size_t)count);
    }
    return true;
}

static bool check_place(const struct log_reader *reader, const json_t *record, struct error *error)
{
    json_int_t seq = json_integer_value(json_object_get(record, "seq"));
    const char *event = json_get_text(record, "event"), *prev = json_get_text(record, "prev");
    if (json_integer_value(json_object_get(record, "version")) != AUDIT_VERSION)
        return fail(error, "it is not of version %d, which this cordon reads", AUDIT_VERSION);
    if ((uint64_t)seq != reader->count + 1)
        return fail(error, "it is numbered %lld, so records were removed, added or moved", seq);
    if (!prev || strcmp(prev, digest_format(&reader->head).text) != 0)
        return fail(error, "it does not continue the chain, so it or the one before was replaced");
    if (!event || (!reader->in_task && strcmp(event, "start") != 0))
        return fail(error, "it belongs to no task");
    return true;
}

static bool take_record(struct log_reader *reader, const char *line, size_t size,
                        struct error *error)
{
    struct digest hash;
    if (!audit_line_hash(line, size, &hash))
        return fail(error, size && line[size - 1] == '\r'
                               ? "its line ending was changed to CRLF"
                               : "it does not match its hash, so it was changed, or is no record");
    json_t *record = json_parse_object(line, size, error);
    if (!record || !check_place(reader, record, error)) {
        json_decref(record);
        return false;
    }
    const char *event = json_get_text(record, "event");
    if (strcmp(event, "start") == 0) {
        if (reader->in_task && !reader->first_cut)
            reader->first_cut = reader->count;
        json_decref(reader->start);
        reader->start = json_incref(record);
    }
    reader->in_task = strcmp(event, "end") != 0;
    json_decref(reader->record);
    reader->record = record;
    reader->head = hash;
    reader->count++;
    return true;
}

static enum log_state judge_end(const struct log_reader *reader, struct error *error)
{
    const struct buffer *rest = &reader->input;
    static const char opening[] = "{\"version\":";
    if (rest->size > AUDIT_RECORD_MAX ||
        memcmp(rest->data, opening, MIN(rest->size, strlen(opening))) != 0) {
        error_set(error, false, "record %" PRIu64 " is bad: it is no record", reader->count + 1);
        return LOG_BAD;
    }
    if (rest->size)
        error_set(error, false, "it is cut in the middle of record %" PRIu64, reader->count + 1);
    else if (!reader->count)
        error_set(error, false, "it is cut before its first record");
    else if (reader->first_cut || reader->in_task)
        error_set(error, false,
                  "it is cut after record %" PRIu64 ": the task has no end record, so it still "
                  "runs, cordon was killed, or the rest was removed",
                  reader->first_cut ?: reader->count);
    else
        return LOG_FINISHED;
    return LOG_CUT;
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
    if (take_record(reader, line, size, error))
        return LOG_RECORD;
    error_set(error, false, "record %" PRIu64 " is bad: %s", reader->count + 1, error->text);
    return LOG_BAD;
}

void log_reader_free(struct log_reader *reader)
{
    buffer_free(&reader->input);
    json_decref(reader->record);
    json_decref(reader->start);
}
