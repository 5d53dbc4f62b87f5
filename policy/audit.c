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
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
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

/* Reads ever more of the file's end, until it holds the last line. NULL if that is no record. */
static json_t *read_last_record(struct audit *audit, struct error *error)
{
    CLEANUP(buffer_free) struct buffer tail = {0};
    for (size_t most = 4 * KIB; most <= AUDIT_RECORD_MAX; most *= 4) {
        size_t size = MIN(most + 1, audit->size); /* with the newline before the record */
        char *bytes = buffer_reserve(&tail, size), *end = bytes + size - 1;
        if (!pread_exactly(audit->fd, bytes, size, audit->size - size) || *end != '\n')
            return NULL;
        const char *newline = memrchr(bytes, '\n', size - 1), *line = newline ? newline + 1 : bytes;
        if (newline || size == audit->size)
            return audit_line_hash(line, (size_t)(end - line), &audit->head)
                       ? json_parse_object(line, (size_t)(end - line), error)
                       : NULL;
    }
    return NULL;
}

bool audit_open(struct audit *audit, const char *path, struct error *error)
{
    struct stat status;
    *audit = (struct audit){.path = xstrdup(path)};
    audit->fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600);
    if (audit->fd < 0)
        return fail_errno(error, "cannot open the log %s", path);
    if (fstat(audit->fd, &status) != 0 || !S_ISREG(status.st_mode))
        return fail(error, "the log %s must be a regular file, so that it can be synced", path);
    if (flock(audit->fd, LOCK_EX | LOCK_NB) != 0 || fstat(audit->fd, &status) != 0)
        return errno == EWOULDBLOCK
                   ? fail(error, "another task is writing the log %s: name another", path)
                   : fail_errno(error, "cannot lock the log %s", path);
    audit->size = (uint64_t)status.st_size;
    audit->name_unsynced = !audit->size;
    json_auto_t *last = audit->size ? read_last_record(audit, error) : NULL;
    audit->next_seq = (uint64_t)json_get_integer(last, "seq") + 1;
    return !audit->size || json_get_integer(last, "version") == AUDIT_VERSION ||
           fail(error,
                "%s does not end with a whole audit record, so it is left as it is: name another "
                "file for the log",
                path);
}

static json_t *time_now(void)
{
    struct timespec now = timespec_from_ns(clock_ns(CLOCK_REALTIME));
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &(struct tm){0}));
    return json_sprintf("%s.%03ldZ", text, now.tv_nsec / (long)NS_PER_MS);
}

static struct digest format_record(const struct audit *audit, const char *event, json_t *fields,
                                   struct buffer *line)
{
    json_auto_t *record =
        json_pack("{si sI so ss}", "version", AUDIT_VERSION, "seq", (json_int_t)audit->next_seq,
                  "time", time_now(), "event", event);
    json_object_update_missing(record, fields);
    json_object_del(record, "hash");
    json_set_text(record, "prev", digest_format(&audit->head).text);
    json_append_line(line, record);
    line->size -= strlen("}\n");
    struct digest hash = sha256_of(line->data, line->size);
    buffer_printf(line, TAIL_FORMAT "\n", digest_format(&hash).text);
    return hash;
}

bool audit_append(struct audit *audit, const char *event, json_t *fields, struct error *error)
{
    if (!json_is_object(fields))
        return fail(error, "cannot make the %s record for the log %s", event, audit->path);
    CLEANUP(buffer_free) struct buffer line = {0};
    struct digest hash = format_record(audit, event, fields, &line);
    json_decref(fields);
    if (audit->broken)
        return fail(error, "the log %s could not be written earlier", audit->path);
    if (line.size > MIN(AUDIT_TASK_MAX - audit->written, AUDIT_RECORD_MAX))
        return fail(error, "the log %s is full: a task may add 1GiB, in records of up to 16MiB",
                    audit->path);
    audit->broken = !write_all(audit->fd, line.data, line.size);
    if (audit->broken) {
        error_set(error, true, "cannot write the log %s", audit->path);
        (void)!ftruncate(audit->fd, (off_t)audit->size); /* or else readers see a cut record */
        return false;
    }
    audit->head = hash;
    audit->next_seq++;
    audit->size += line.size;
    audit->written += line.size;
    return true;
}

static bool sync_folder_of(const char *path)
{
    CLEANUP(free_text) char *copy = xstrdup(path);
    CLEANUP(close_fd) int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno == EACCES; /* a drop box, which nobody can sync */
    return fsync(folder) == 0 || errno == EINVAL;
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
    audit->written = 0; /* this record is outside the task's share */
    return audit_append(audit, "end", fields, error) && audit_sync(audit, error);
}
