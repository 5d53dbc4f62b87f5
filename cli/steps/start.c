#include "cli/steps/start.h"

#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/steps/warm.h"
#include "policy/keys.h"

static bool is_given(const struct task *task, enum option option)
{
    return option_value(task->options, option) != NULL;
}

/* What a guest is built round: a checkpoint suits only a task in which it is the same. */
static json_t *describe_shape(const struct task *task)
{
    json_t *files = json_array();
    for (size_t i = 0; i < task->table.grant_count; i++) {
        const struct grant *grant = &task->table.grants[i];
        if (!grant_is_network(grant) && !(task->without & grant_bit(&task->table, grant)))
            json_array_append_new(files, json_string(grant->name));
    }
    return json_pack("{so sb sb}", "files", files, "network", task_has_network(task), "trace",
                     is_given(task, OPTION_TRACE));
}

static json_t *describe_facts(const struct task *task)
{
    json_t *facts = json_pack("{so}", "shape", describe_shape(task));
    struct buffer args = {0};
    for (size_t i = 0; i < task->args.count; i++)
        buffer_append(&args, task->args.items[i], strlen(task->args.items[i]) + 1);
    json_set_bytes(facts, "args", args.data, args.size);
    buffer_free(&args);
    return facts;
}

/* For each file grant, the digest of what it held when the task started. */
static json_t *describe_content(const struct task *task)
{
    json_t *content = json_array();
    for (size_t i = 0; i < task->files.count; i++) {
        const struct file_grant *file = &task->files.grants[i];
        struct digest digest;
        bool read = checkpoint_hash(file->lower_fd, 0, file->lower_fd < 0 ? 0 : file->lower_size,
                                    &digest, NULL);
        json_array_append_new(content,
                              read ? json_string(digest_format(&digest).text) : json_null());
    }
    return content;
}

static bool seal(const struct start *start, const struct task *task, json_t *facts,
                 struct draft *draft, const char *name, struct digest *digest, struct error *error)
{
    json_set_text(facts, "nonce", digest_format(&start->nonce).text);
    bool saved = checkpoint_seal(draft->fd, &task->image.digest, facts, digest, error) &&
                 draft_commit(draft, name, error);
    json_decref(facts);
    return saved;
}

bool start_save(const struct start *start, struct task *task, json_t *network, struct draft *draft,
                const char *name, struct digest *digest, struct error *error)
{
    json_t *facts = describe_facts(task);
    json_object_set_new(facts, "content", describe_content(task));
    json_object_set(facts, "network", network);
    return seal(start, task, facts, draft, name, digest, error);
}

static void use_checkpoint(struct start *start, struct task *task, enum monitor_start how)
{
    start->digest = digest_format(&start->checkpoint.digest);
    digest_parse(json_get_text(start->checkpoint.facts, "nonce") ?: "", &start->nonce);
    task->checkpoint = start->digest.text;
    task->checkpoints.start = how;
    task->checkpoints.file = start->checkpoint.fd;
    task->checkpoints.other_ca = !start->checkpoint.is_own;
}

static bool open_saved(struct start *start, struct task *task, const char *path)
{
    const struct options *options = task->options;
    struct error *error = &task->error;
    if (is_given(task, OPTION_WARM) || is_given(task, OPTION_ENV) ||
        options->rest.count > (options->operands.count ? 0 : 1))
        return fail(error, "--from resumes a running program: it takes no --warm, --env or ARG");
    struct digest digest;
    struct checkpoint_demands demands = {
        .image = &task->image.digest,
        .digest = option_digest(options, OPTION_FROM_DIGEST, &digest) ? &digest : NULL,
    };
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot open the checkpoint %s", path);
    if (!checkpoint_open(&start->checkpoint, fd, &demands, error))
        return fail(error, "cannot resume %s: %s", path, error->text);

    json_t *facts = start->checkpoint.facts, *shape = describe_shape(task);
    bool suits = json_equal(shape, json_object_get(facts, "shape"));
    json_decref(shape);
    if (!suits)
        return fail(error, "cannot resume %s: it was saved with another --without or --trace",
                    path);
    task->args.count = 0;
    json_get_bytes(facts, "args", &start->args);
    for (size_t at = 0; at < start->args.size; at += strlen(start->args.data + at) + 1)
        words_add(&task->args, start->args.data + at);
    task->network.state = json_incref(json_object_get(facts, "network"));
    use_checkpoint(start, task, MONITOR_RESUMES);
    return true;
}

/* The name stands for all that the guest can see before it is cut. */
static void name_warm_start(struct start *start, const struct task *task)
{
    bool own_streams = !task->checkpoints.stepped;
    json_t *key =
        json_pack("[so I bbb]", digest_format(&task->image.digest).text, describe_facts(task),
                  (json_int_t)task->limits.memory, task->terminal.relayed,
                  own_streams && isatty(STDOUT_FILENO), own_streams && isatty(STDERR_FILENO));
    struct buffer text = {0};
    json_append_line(&text, key);
    struct digest digest = sha256_of(text.data, text.size);
    text_hex(start->warm_name, &digest, sizeof digest);
    buffer_free(&text);
    json_decref(key);
}

static bool open_warm(struct start *start, struct task *task)
{
    if (is_given(task, OPTION_ENV)) {
        say("starting cold: a warm start holds no parameter, and so cannot take --env");
        return true;
    }
    int folder = cache_open_folder(WARM_FOLDER, &task->error);
    if (folder < 0)
        return false;
    name_warm_start(start, task);
    int fd = openat(folder, start->warm_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct checkpoint_demands demands = {.image = &task->image.digest, .is_cached = true};
    if (fd >= 0 && checkpoint_open(&start->checkpoint, fd, &demands, &task->error)) {
        warm_mark_used(fd, false);
        use_checkpoint(start, task, MONITOR_STARTS_WARM);
        return true;
    }
    if (fd >= 0)
        say("making the warm start again: %s", task->error.text);
    if (!draft_open(&start->warm, folder, S_IRUSR | S_IWUSR, &task->error))
        return false;
    task->checkpoints.start = MONITOR_BOOTS_AND_SAVES;
    task->checkpoints.file = start->warm.fd;
    return true;
}

/* Every task that comes from one boot gets the same CA, whose key no checkpoint holds. */
static bool derive_ca_seed(const struct start *start, struct task *task)
{
    struct digest seed;
    struct digest_text nonce = digest_format(&start->nonce);
    if (!checkpoint_mac(nonce.text, strlen(nonce.text), &seed, &task->error))
        return false;
    memcpy(task->network.seed, &seed, sizeof task->network.seed);
    task->network.has_seed = true;
    return true;
}

bool start_open(struct start *start, struct task *task)
{
    const char *path = option_value(task->options, OPTION_FROM);
    if (!path && is_given(task, OPTION_FROM_DIGEST))
        return fail(&task->error, "--from-digest needs --from");
    if (!path && !is_given(task, OPTION_WARM) && !task->checkpoints.stepped)
        return true;
    if (getrandom(&start->nonce, sizeof start->nonce, 0) < 0)
        return fail_errno(&task->error, "cannot get random bytes");
    if (path ? !open_saved(start, task, path)
             : is_given(task, OPTION_WARM) && !open_warm(start, task))
        return false;
    return !task_has_network(task) || derive_ca_seed(start, task);
}

bool start_bind(struct start *start, struct task *task)
{
    if (task->checkpoints.start != MONITOR_RESUMES)
        return true;
    json_t *saved = json_object_get(start->checkpoint.facts, "content");
    json_t *content = describe_content(task), *digest;
    size_t i;
    json_array_foreach (content, i, digest)
        if (json_is_null(digest) || !json_equal(digest, json_array_get(saved, i)))
            task->checkpoints.other_content |= 1ULL << i;
    json_decref(content);
    return task_check_own_file(task, option_value(task->options, OPTION_FROM));
}

void start_close(struct start *start, struct task *task)
{
    if (task->checkpoints.start != MONITOR_BOOTS_AND_SAVES)
        return;
    struct digest digest;
    if (task->monitor.saved && !seal(start, task, describe_facts(task), &start->warm,
                                     start->warm_name, &digest, &task->error))
        notice_say("no warm start is kept: %s", task->error.text);
    warm_mark_used(start->warm.fd, true);
    warm_trim(start->warm.folder, WARM_CACHE_MAX);
    draft_close(&start->warm);
}
