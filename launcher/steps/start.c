#include "launcher/steps/start.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "image/cache/builder.h"
#include "policy/keys.h"

/* What a guest is built round: a checkpoint suits only a task in which it is the same. */
static json_t *describe_shape(const struct task *task)
{
    json_t *files = json_array();
    for (size_t i = 0; i < task->table.grant_count; i++)
        if (!((task->without | task->networked) >> i & 1))
            json_array_append_new(files, json_string(task->table.grants[i].name));
    return json_pack("{so sb sb}", "files", files, "network", task->networked != 0, "trace",
                     option_value(task->options, OPTION_TRACE) != NULL);
}

static json_t *describe_facts(const struct task *task)
{
    json_t *facts = json_pack("{so}", "shape", describe_shape(task));
    CLEANUP(buffer_free) struct buffer args = {0};
    for (size_t i = 0; i < task->args.count; i++)
        buffer_append(&args, task->args.items[i], strlen(task->args.items[i]) + 1);
    json_set_bytes(facts, "args", args.data, args.size);
    return facts;
}

/* The digest of what a file grant held when the task started, or null. */
static json_t *describe_content(const struct file_grant *file)
{
    struct digest digest;
    uint64_t size = file->lower_fd < 0 ? 0 : file->lower_size;
    bool read = checkpoint_hash(file->lower_fd, 0, size, &digest, NULL);
    return read ? json_string(digest_format(&digest).text) : json_null();
}

/* A warm start holds no task's data, so it says nothing of the bindings. */
bool start_save(const struct start *start, json_t *network, struct draft *draft, const char *name,
                struct digest *digest)
{
    struct task *task = start->task;
    json_auto_t *facts = describe_facts(task), *content = json_array();
    for (size_t i = 0; draft != &start->warm && i < task->files.count; i++)
        json_array_append_new(content, describe_content(&task->files.grants[i]));
    json_object_set(facts, "content", content);
    json_object_set(facts, "network", network);
    json_set_text(facts, "nonce", digest_format(&start->nonce).text);
    return checkpoint_seal(draft->fd, &task->image.digest, facts, digest, &task->error) &&
           draft_commit(draft, name, &task->error);
}

static bool use_checkpoint(struct start *start, enum monitor_start how)
{
    struct task *task = start->task;
    start->digest = digest_format(&start->checkpoint.digest);
    digest_parse(json_get_text(start->checkpoint.facts, "nonce") ?: "", &start->nonce);
    task->checkpoint = start->digest.text;
    task->checkpoints.start = how;
    task->checkpoints.file = start->checkpoint.fd;
    task->checkpoints.other_ca = !start->checkpoint.is_own;
    return result_lap(task, "checkpoint");
}

static bool open_saved(struct start *start, const char *path)
{
    struct task *task = start->task;
    const struct options *options = task->options;
    struct error *error = &task->error;
    if (option_value(options, OPTION_WARM) || option_value(options, OPTION_ENV) ||
        options->rest.count > (options->operands.count ? 0 : 1))
        return fail(error, "--from resumes a running program: it takes no --warm, --env or ARG");
    struct digest digest;
    bool named = option_digest(options, OPTION_FROM_DIGEST, &digest);
    start->checkpoint = (struct checkpoint){.fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    if (start->checkpoint.fd < 0)
        return fail_errno(error, "cannot open the checkpoint %s", path);
    if (!checkpoint_check(&start->checkpoint, &task->image.digest, named ? &digest : NULL, error))
        return fail(error, "cannot resume %s: %s", path, error->text);

    json_t *facts = start->checkpoint.facts;
    json_auto_t *shape = describe_shape(task);
    if (!json_equal(shape, json_object_get(facts, "shape")))
        return fail(error, "cannot resume %s: it was saved with another --without or --trace",
                    path);
    task->args.count = 0;
    json_get_bytes(facts, "args", &start->args);
    for (size_t at = 0; at < start->args.size; at += strlen(start->args.data + at) + 1)
        words_add(&task->args, start->args.data + at);
    task->network.state = json_incref(json_object_get(facts, "network"));
    return use_checkpoint(start, MONITOR_RESUMES);
}

/* The name stands for all that the guest can see before it is cut. */
static void name_warm_start(struct start *start, const struct task *task)
{
    bool own_streams = !task->checkpoints.stepped;
    json_auto_t *key =
        json_pack("[so I bbb]", digest_format(&task->image.digest).text, describe_facts(task),
                  (json_int_t)task->limits.memory, task->terminal.relayed,
                  own_streams && isatty(STDOUT_FILENO), own_streams && isatty(STDERR_FILENO));
    CLEANUP(buffer_free) struct buffer text = {0};
    json_append_line(&text, key);
    struct digest digest = sha256_of(text.data, text.size);
    text_hex(start->warm_name, &digest, sizeof digest);
}

/* The access time is that of the last use, and a modification time of 0 means "as it was made". */
static void mark_used(int fd, long modified)
{
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = modified}});
}

static bool open_warm(struct start *start)
{
    struct task *task = start->task;
    if (option_value(task->options, OPTION_ENV)) {
        say("starting cold: a warm start holds no parameter, and so cannot take --env");
        return true;
    }
    int folder = cache_open_folder(WARM_FOLDER, &task->error);
    if (folder < 0)
        return false;
    name_warm_start(start, task);
    int fd = openat(folder, start->warm_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    start->checkpoint = (struct checkpoint){fd, .is_cached = true};
    if (fd >= 0 && checkpoint_check(&start->checkpoint, &task->image.digest, NULL, &task->error)) {
        mark_used(fd, UTIME_OMIT);
        return use_checkpoint(start, MONITOR_STARTS_WARM);
    }
    if (fd >= 0)
        say("making the warm start again: %s", task->error.text);
    if (!draft_open(&start->warm, folder, S_IRUSR | S_IWUSR, &task->error))
        return false;
    task->checkpoints.start = MONITOR_BOOTS_AND_SAVES;
    task->checkpoints.file = start->warm.fd;
    return true;
}

static bool choose_start(struct start *start)
{
    struct task *task = start->task;
    const char *path = option_value(task->options, OPTION_FROM);
    bool warm = option_value(task->options, OPTION_WARM);
    if (!path && option_value(task->options, OPTION_FROM_DIGEST))
        return fail(&task->error, "--from-digest needs --from");
    if (!path && !warm && !task->checkpoints.stepped)
        return true;
    random_fill(&start->nonce, sizeof start->nonce);
    if (path ? !open_saved(start, path) : warm && !open_warm(start))
        return false;
    /* Every task that comes from one boot gets the same CA, whose key no checkpoint holds. */
    struct digest_text nonce = digest_format(&start->nonce);
    task->network.seed = start->seed.bytes;
    return !task->networked ||
           checkpoint_mac(nonce.text, strlen(nonce.text), &start->seed, &task->error);
}

bool start_task(struct start *start, const int streams[3])
{
    struct task *task = start->task;
    if (!monitor_spawn(&task->monitor, streams, &task->error) || !result_lap(task, "spawn") ||
        !task_load(task) || !choose_start(start) || !task_open_grants(task))
        return false;
    const json_t *saved = json_object_get(start->checkpoint.facts, "content");
    for (size_t i = 0; task->checkpoints.start == MONITOR_RESUMES && i < task->files.count; i++) {
        json_auto_t *digest = describe_content(&task->files.grants[i]);
        if (json_is_null(digest) || !json_equal(digest, json_array_get(saved, i)))
            task->checkpoints.other_content |= 1ULL << i;
    }
    return task_check_own_file(task, option_value(task->options, OPTION_FROM)) && task_boot(task);
}

int start_finish(struct start *start)
{
    struct task *task = start->task;
    int status = task_finish(task);
    if (task->checkpoints.start != MONITOR_BOOTS_AND_SAVES)
        return status;
    if (task->monitor.heard[MESSAGE_SAVED] &&
        !start_save(start, NULL, &start->warm, start->warm_name, &(struct digest){0}))
        notice_say("no warm start is kept: %s", task->error.text);
    mark_used(start->warm.fd, 0);
    const char *argv[] = {"cordon-build", WARM_TRIM_COMMAND, NULL};
    if (!builder_run(argv, start->warm.folder, -1, "cordon-build failed", &task->error)) {
        unlinkat(start->warm.folder, start->warm_name, 0);
        notice_say("no warm start is kept, since the cache cannot be trimmed: %s",
                   task->error.text);
    }
    draft_close(&start->warm);
    return status;
}
