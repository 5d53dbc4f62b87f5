/* The `save` request. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "cli/steps/steps.h"

static const char *path_of(const struct steps *steps)
{
    return json_get_text(steps->queue->request->json, "path");
}

static const char *name_in(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static void drop_draft(struct steps *steps)
{
    int folder = steps->draft.folder;
    draft_close(&steps->draft);
    close(folder);
}

/* The broker's state goes with it, so that what has narrowed stays narrowed. */
static void seal(void *context, json_t *status)
{
    struct steps *steps = context;
    if (!steps->queue)
        return;
    const struct monitor_answer *answer = &steps->task.monitor.answer;
    json_t *state = json_object_get(status, "state");
    struct error error;
    struct digest digest;
    bool saved =
        (answer->done || fail(&error, "%s", answer->reason)) &&
        (state || !task_has_network(&steps->task) || fail(&error, "the broker has ended")) &&
        start_save(&steps->start, &steps->task, state, &steps->draft, name_in(path_of(steps)),
                   &digest, &error);
    drop_draft(steps);
    if (!saved) {
        steps_refuse(steps, "refused", error.text);
        return;
    }
    json_t *record =
        json_pack("{ss ss}", "digest", digest_format(&digest).text, "path", path_of(steps));
    log_record(&steps->task, "save", json_copy(record), false);
    steps_reply(steps, record);
}

static void after_save(struct steps *steps)
{
    steps_ask_broker(steps, seal);
}

static bool may_replace(const char *path, struct error *error)
{
    struct checkpoint_header header;
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || fail_errno(error, "cannot save to %s", path);
    bool is_checkpoint = checkpoint_read_header(fd, &header);
    close(fd);
    return is_checkpoint || fail(error, "%s exists, and is not a checkpoint", path);
}

static bool open_draft(struct steps *steps, const char *path)
{
    struct error *error = &steps->task.error;
    if (!task_check_own_file(&steps->task, path) || !may_replace(path, error))
        return false;
    char *place = xasprintf("%.*s.", (int)(name_in(path) - path), path);
    int folder = open(place, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(place);
    if (folder < 0)
        return fail_errno(error, "cannot save to %s", path);
    if (draft_open(&steps->draft, folder, S_IRUSR | S_IWUSR, error))
        return true;
    drop_draft(steps);
    return fail(error, "cannot save to %s: %s", path, error->text);
}

void save_serve(struct steps *steps)
{
    const char *path = path_of(steps);
    if (!path || !*name_in(path))
        steps_refuse(steps, "bad_request", "save needs \"path\", the name of a file");
    else if (!open_draft(steps, path))
        steps_refuse(steps, "refused", steps->task.error.text);
    else
        steps_ask(steps, MONITOR_SAVE, 0, steps->draft.fd, after_save);
}
