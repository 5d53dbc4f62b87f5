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
    *hash = sha256_of(line, size - TAIL_SIZE);

    char tail[TAIL_SIZE + 1];
    snprintf(tail, sizeof tail, TAIL_FORMAT, digest_format(hash).text);
    return memcmp(line + size - TAIL_SIZE, tail, TAIL_SIZE) == 0;
}

/* Reads ever more of the file's end, until it holds the last line. Leaves that, less its newline.
 */
static bool read_last_line(const struct audit *audit, struct buffer *line)
{
    for (size_t most = 4 * KIB; most <= AUDIT_RECORD_MAX; most *= 4) {
        size_t size = MIN(most + 1, audit->size); /* with the newline before the record */
        char *bytes = buffer_reserve(line, size);
        if (!pread_exactly(audit->fd, bytes, size, audit->size - size))
            return false;
        if (bytes[size - 1] != '\n')
            return false;

        const char *newline = memrchr(bytes, '\n', size - 1);
        if (!newline && size < audit->size)
            continue;

        buffer_commit(line, size - 1);
        if (newline)
            buffer_consume(line, (size_t)(newline + 1 - bytes));
        return true;
    }
    return false;
}

/* Takes the number and the hash of the file's last record. False if it has no such record. */
static bool continue_chain(struct audit *audit)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    if (!read_last_line(audit, &line))
        return false;
    if (!audit_line_hash(line.data, line.size, &audit->head))
        return false;

    struct error unused;
    json_auto_t *last = json_parse_object(line.data, line.size, &unused);
    audit->next_seq = (uint64_t)json_get_integer(last, "seq") + 1;
    return json_get_integer(last, "version") == AUDIT_VERSION;
}

static bool open_and_lock(struct audit *audit, struct error *error)
{
    const char *path = audit->path;
    struct stat status;

    /* O_NONBLOCK, or to open a FIFO could wait for ever. */
    audit->fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600);
    if (audit->fd < 0)
        return fail_errno(error, "cannot open the log %s", path);
    if (fstat(audit->fd, &status) != 0 || !S_ISREG(status.st_mode))
        return fail(error, "the log %s must be a regular file, so that it can be synced", path);

    if (flock(audit->fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno == EWOULDBLOCK)
            return fail(error, "another task is writing the log %s: name another", path);
        return fail_errno(error, "cannot lock the log %s", path);
    }

    /* Until the lock was ours, another task could add to it. */
    if (fstat(audit->fd, &status) != 0)
        return fail_errno(error, "cannot lock the log %s", path);
    audit->size = (uint64_t)status.st_size;
    return true;
}

bool audit_open(struct audit *audit, const char *path, struct error *error)
{
    *audit = (struct audit){.path = xstrdup(path), .next_seq = 1};
    if (!open_and_lock(audit, error))
        return false;

    if (audit->size == 0) {
        audit->name_unsynced = true;
        return true;
    }
    if (!continue_chain(audit))
        return fail(error,
                    "%s does not end with a whole audit record, so it is left as it is: name "
                    "another file for the log",
                    path);
    return true;
}

static json_t *time_now(void)
{
    struct timespec now = timespec_from_ns(clock_ns(CLOCK_REALTIME));
    struct tm parts;
    char text[32];

    gmtime_r(&now.tv_sec, &parts);
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &parts);
    return json_sprintf("%s.%03ldZ", text, now.tv_nsec / (long)NS_PER_MS);
}

/* Fills an empty buffer with the next record's line, and returns its hash. */
static struct digest format_record(const struct audit *audit, const char *event, json_t *fields,
                                   struct buffer *line)
{
    json_auto_t *record =
        json_pack("{si sI so ss}", "version", AUDIT_VERSION, "seq", (json_int_t)audit->next_seq,
                  "time", time_now(), "event", event);

    /* The fields may be a helper's, and cannot replace any that make the chain. */
    json_object_update_missing(record, fields);
    json_object_del(record, "hash");
    json_set_text(record, "prev", digest_format(&audit->head).text);

    json_append_line(line, record);
    line->size -= strlen("}\n");
    struct digest hash = sha256_of(line->data, line->size);
    buffer_printf(line, TAIL_FORMAT "\n", digest_format(&hash).text);
    return hash;
}

static bool write_line(struct audit *audit, const struct buffer *line, struct error *error)
{
    if (line->size > AUDIT_RECORD_MAX || line->size > AUDIT_TASK_MAX - audit->written)
        return fail(error, "the log %s is full: a task may add 1GiB, in records of up to 16MiB",
                    audit->path);

    if (!write_all(audit->fd, line->data, line->size)) {
        audit->broken = true;
        error_set(error, true, "cannot write the log %s", audit->path);

        /* If this fails too, readers see a cut record, and say so. */
        (void)!ftruncate(audit->fd, (off_t)audit->size);
        return false;
    }

    audit->size += line->size;
    audit->written += line->size;
    return true;
}

bool audit_append(struct audit *audit, const char *event, json_t *fields, struct error *error)
{
    json_auto_t *owned = fields;
    if (!json_is_object(owned))
        return fail(error, "cannot make the %s record for the log %s", event, audit->path);
    if (audit->broken)
        return fail(error, "the log %s could not be written earlier", audit->path);

    CLEANUP(buffer_free) struct buffer line = {0};
    struct digest hash = format_record(audit, event, owned, &line);
    if (!write_line(audit, &line, error))
        return false;

    audit->head = hash;
    audit->next_seq++;
    return true;
}

static bool sync_folder_of(const char *path)
{
    CLEANUP(free_text) char *copy = xstrdup(path);
    CLEANUP(close_fd) int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    /* Nobody can sync a folder that they may not read, or one on a filesystem without the call. */
    if (folder < 0)
        return errno == EACCES;
    if (fsync(folder) != 0)
        return errno == EINVAL;
    return true;
}

static bool sync_to_disk(struct audit *audit)
{
    if (fdatasync(audit->fd) != 0)
        return false;

    /* A new file is lost in a power cut unless its name has reached the disk too. */
    if (audit->name_unsynced && !sync_folder_of(audit->path))
        return false;
    audit->name_unsynced = false;
    return true;
}

bool audit_sync(struct audit *audit, struct error *error)
{
    if (audit->broken)
        return fail(error, "the log %s could not be written earlier", audit->path);

    /* After a failed sync the kernel may drop the pages, and a second try would seem to succeed. */
    if (!sync_to_disk(audit)) {
        audit->broken = true;
        return fail_errno(error, "cannot sync the log %s", audit->path);
    }
    return true;
}

bool audit_finish(struct audit *audit, json_t *fields, struct error *error)
{
    /* This record is outside the task's share. */
    audit->written = 0;

    if (!audit_append(audit, "end", fields, error))
        return false;
    return audit_sync(audit, error);
}
