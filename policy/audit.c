/*
 * A record is one line, and ends with ,"hash":"sha256:…"} where the hash is that of all the line's
 * bytes before that comma. Those include the hash of the record before, so each record vouches for
 * itself and for all that came earlier, and checking needs no canonical form of JSON.
 */
#include "policy/audit.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"

#define TAIL_FORMAT ",\"hash\":\"%s\"}"
#define TAIL_SIZE   (sizeof TAIL_FORMAT - sizeof "%s" + sizeof(struct digest_text) - 1)

bool audit_line_hash(const char *line, size_t size, struct digest *hash)
{
    if (size < TAIL_SIZE)
        return false;
    char tail[TAIL_SIZE + 1];
    *hash = sha256_of(line, size - TAIL_SIZE);
    snprintf(tail, sizeof tail, TAIL_FORMAT, digest_format(hash).text);
    return memcmp(line + size - TAIL_SIZE, tail, TAIL_SIZE) == 0;
}

/* Reads ever more of the file's end, until it holds the whole last line. NULL on failure. */
static const char *read_last_line(int fd, uint64_t file_size, struct buffer *tail)
{
    for (size_t size = 4 * KIB; size <= AUDIT_RECORD_MAX; size *= 4) {
        tail->size = 0;
        size_t piece = MIN(size, file_size);
        if (!pread_exactly(fd, buffer_reserve(tail, piece), piece, file_size - piece))
            return NULL;
        buffer_commit(tail, piece);
        const char *newline = memrchr(tail->data, '\n', piece - 1);
        if (newline || piece == file_size)
            return newline ? newline + 1 : tail->data;
    }
    return NULL;
}

static bool continue_chain(struct audit *audit, uint64_t file_size, struct error *error)
{
    struct buffer tail = {0};
    const char *line = read_last_line(audit->fd, file_size, &tail);
    size_t size = line ? (size_t)(tail.data + tail.size - 1 - line) : 0;
    json_t *record = line && line[size] == '\n' && audit_line_hash(line, size, &audit->head)
                         ? json_parse_object(line, size, error)
                         : NULL;
    audit->next_seq = (uint64_t)json_integer_value(json_object_get(record, "seq")) + 1;
    bool valid = json_integer_value(json_object_get(record, "version")) == AUDIT_VERSION;
    json_decref(record);
    buffer_free(&tail);
    return valid || fail(error,
                         "%s does not end with a whole audit record, so it is left as it "
                         "is: name another file for the log",
                         audit->path);
}

static bool take_file(struct audit *audit, struct error *error)
{
    struct stat status;
    if (audit->fd < 0)
        return fail_errno(error, "cannot open the log %s", audit->path);
    if (fstat(audit->fd, &status) != 0 || !S_ISREG(status.st_mode))
        return fail(error, "the log %s must be a regular file, so that it can be synced",
                    audit->path);
    if (flock(audit->fd, LOCK_EX | LOCK_NB) != 0 || fstat(audit->fd, &status) != 0)
        return errno == EWOULDBLOCK
                   ? fail(error, "another task is writing the log %s: name another", audit->path)
                   : fail_errno(error, "cannot lock the log %s", audit->path);
    audit->size = (uint64_t)status.st_size;
    audit->name_unsynced = !audit->size;
    return !audit->size || continue_chain(audit, audit->size, error);
}

bool audit_open(struct audit *audit, const char *path, struct error *error)
{
    *audit = (struct audit){.path = xstrdup(path), .next_seq = 1};
    audit->fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600);
    if (take_file(audit, error))
        return true;
    audit_close(audit);
    return false;
}

static json_t *time_now(void)
{
    uint64_t now = clock_ns(CLOCK_REALTIME);
    time_t seconds = (time_t)(now / NS_PER_SECOND);
    struct tm parts;
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    return json_sprintf("%s.%03uZ", text, (unsigned)(now % NS_PER_SECOND / NS_PER_MS));
}

static struct digest format_record(const struct audit *audit, const char *event, json_t *fields,
                                   struct buffer *line)
{
    json_t *record = json_pack("{si sI so ss}", "version", AUDIT_VERSION, "seq",
                               (json_int_t)audit->next_seq, "time", time_now(), "event", event);
    json_object_update_missing(record, fields);
    json_object_del(record, "hash");
    json_object_set_new(record, "prev", json_string(digest_format(&audit->head).text));
    json_append_line(line, record);
    json_decref(record);
    line->size -= strlen("}\n");
    struct digest hash = sha256_of(line->data, line->size);
    buffer_printf(line, TAIL_FORMAT "\n", digest_format(&hash).text);
    return hash;
}

static bool write_line(struct audit *audit, const struct buffer *line, uint64_t room,
                       struct error *error)
{
    if (audit->broken)
        return fail(error, "the log %s could not be written earlier", audit->path);
    if (line->size > MIN(room, AUDIT_RECORD_MAX))
        return fail(error, "the log %s is full: a task may add 1GiB, in records of up to 16MiB",
                    audit->path);
    if (write_all(audit->fd, line->data, line->size))
        return true;
    audit->broken = true;
    error_set(error, true, "cannot write the log %s", audit->path);
    (void)!ftruncate(audit->fd, (off_t)audit->size); /* if this fails, readers see a cut record */
    return false;
}

static bool append(struct audit *audit, const char *event, json_t *fields, uint64_t room,
                   struct error *error)
{
    if (!json_is_object(fields))
        return fail(error, "cannot make the %s record for the log %s", event, audit->path);
    struct buffer line = {0};
    struct digest hash = format_record(audit, event, fields, &line);
    json_decref(fields);
    bool written = write_line(audit, &line, room, error);
    if (written) {
        audit->head = hash;
        audit->next_seq++;
        audit->size += line.size;
        audit->written += line.size;
    }
    buffer_free(&line);
    return written;
}

bool audit_append(struct audit *audit, const char *event, json_t *fields, struct error *error)
{
    return append(audit, event, fields, AUDIT_TASK_MAX - audit->written, error);
}

static bool sync_folder_of(const char *path)
{
    char *copy = xstrdup(path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(copy);
    if (folder < 0)
        return errno == EACCES; /* a drop box, which nobody can sync */
    bool synced = fsync(folder) == 0 || errno == EINVAL;
    close(folder);
    return synced;
}

bool audit_sync(struct audit *audit, struct error *error)
{
    if (audit->broken)
        return fail(error, "the log %s could not be written earlier", audit->path);
    audit->broken =
        fdatasync(audit->fd) != 0 || (audit->name_unsynced && !sync_folder_of(audit->path));
    audit->name_unsynced = false;
    return !audit->broken || fail_errno(error, "cannot sync the log %s", audit->path);
}

bool audit_finish(struct audit *audit, json_t *fields, struct error *error)
{
    return append(audit, "end", fields, AUDIT_RECORD_MAX, error) && audit_sync(audit, error);
}

void audit_close(struct audit *audit)
{
    if (audit->path && audit->fd >= 0)
        close(audit->fd);
    free(audit->path);
    audit->path = NULL;
    audit->fd = -1;
}
