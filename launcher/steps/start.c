#include "launcher/steps/start.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/process.h"
#include "base/text.h"
#include "launcher/log/notices.h"
#include "launcher/task/own_files.h"
#include "policy/keys.h"

/* A checkpoint's facts. */

/* What a guest is built round: a checkpoint suits only a task in which it is the same. */
static json_t *describe_shape(const struct start *start)
{
    const struct loaded_task *loaded = start->loaded;
    const struct table *table = &loaded->table;

    json_t *files = json_array();
    for (size_t i = 0; i < table->grant_count; i++) {
        const struct grant *grant = &table->grants[i];
        if (!grant_is_network(grant) && !(loaded->without & grant_bit(table, grant)))
            json_array_append_new(files, json_string(grant->name));
    }
    return json_pack("{so sb sb}", "files", files, "network", loaded->networked != 0, "trace",
                     start->description->trace);
}

/* All that the guest is told before it touches a grant. */
static json_t *describe_guest(const struct start *start)
{
    const struct words *words = &start->loaded->args;
    CLEANUP(buffer_free) struct buffer args = {0};
    for (size_t i = 0; i < words->count; i++)
        buffer_append(&args, words->items[i], strlen(words->items[i]) + 1);

    json_t *facts = json_pack("{so}", "shape", describe_shape(start));
    json_set_bytes(facts, "args", args.data, args.size);
    return facts;
}

/* The digest of what a file grant held when the task started, or null. */
static json_t *describe_content(const struct file_grant *file)
{
    struct digest digest;
    uint64_t size = file->lower_fd < 0 ? 0 : file->lower_size;
    if (!checkpoint_hash(file->lower_fd, 0, size, &digest))
        return json_null();
    return json_string(digest_format(&digest).text);
}

/* The facts of every checkpoint. A warm start has no others. */
static json_t *describe_checkpoint(const struct start *start)
{
    json_t *facts = describe_guest(start);
    json_set_text(facts, "nonce", digest_format(&start->nonce).text);
    return facts;
}

static bool add_file_facts(const struct files *files, int fd, bool carries_files, json_t *facts,
                           struct error *error)
{
    json_t *content = json_array();
    for (size_t i = 0; i < files->count; i++)
        json_array_append_new(content, describe_content(&files->grants[i]));
    json_object_set_new(facts, "content", content);
    json_object_set_new(facts, "small_spills", json_boolean(!files->has_page_per_entry));
    if (!carries_files)
        return true;

    json_t *places = json_object();
    json_object_set_new(facts, "carried", places);
    return files_carry(files, fd, places, error);
}

bool start_seal(const struct start *start, int fd, json_t *network_state, struct saving *saving,
                struct error *error)
{
    json_auto_t *facts = describe_checkpoint(start);
    if (network_state)
        json_object_set(facts, "network", network_state);
    if (!add_file_facts(start->files, fd, saving->carries_files, facts, error))
        return false;

    return checkpoint_seal(fd, &start->loaded->image.digest, facts, &saving->digest, error);
}

/* The cache of warm starts (warm_cache.h). */

static bool warm_cache_open(struct warm_cache *cache, const json_t *key, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    json_append_line(&text, key);
    struct digest digest = sha256_of(text.data, text.size);
    text_hex(cache->name, &digest, sizeof digest);

    cache->folder = cache_open_folder(WARM_FOLDER, error);
    return cache->folder >= 0;
}

static void mark_used(int fd)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
    futimens(fd, times);
}

static void mark_new(int fd)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, {0}};
    futimens(fd, times);
}

/* Opens and checks the warm start that is there. False if none is, or it has to be made again. */
static bool warm_cache_find(const struct warm_cache *cache, const struct digest *image,
                            struct checkpoint *checkpoint)
{
    int fd = openat(cache->folder, cache->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;

    struct error error;
    *checkpoint = (struct checkpoint){.fd = fd, .is_cached = true};
    if (!checkpoint_check(checkpoint, image, NULL, &error)) {
        say("making the warm start again: %s", error.text);
        close_fd(&checkpoint->fd);
        return false;
    }

    mark_used(checkpoint->fd);
    return true;
}

static bool trim(int folder, struct error *error)
{
    const char *argv[] = {"cordon-build", WARM_TRIM_COMMAND, NULL};
    const int fds[] = {folder, -1, STDERR_FILENO};
    const struct spawn spawn = {.argv = argv, .fds = fds, .fd_count = ARRAY_COUNT(fds)};

    struct process trimmer;
    if (!process_spawn(&trimmer, &spawn, error))
        return false;
    if (process_wait(&trimmer) != 0)
        return fail(error, "cordon-build failed");
    return true;
}

/* Puts the sealed file in place, and has the cache trimmed to its size. */
static bool warm_cache_keep(struct warm_cache *cache, struct error *error)
{
    if (!draft_commit(&cache->draft, cache->name, error))
        return false;
    mark_new(cache->draft.fd);

    /* A cache that cannot be trimmed must not grow. */
    if (!trim(cache->folder, error)) {
        unlinkat(cache->folder, cache->name, 0);
        return fail(error, "the cache cannot be trimmed: %s", error->text);
    }
    return true;
}

/* Choosing the start. */

static void use_checkpoint(struct start *start, enum monitor_start how)
{
    const struct checkpoint *checkpoint = &start->checkpoint;
    start->digest = digest_format(&checkpoint->digest);
    digest_parse(json_get_text(checkpoint->facts, "nonce") ?: "", &start->nonce);

    start->for_monitor.start = how;
    start->for_monitor.file = checkpoint->fd;
    start->for_monitor.other_ca = !checkpoint->is_own;
}

/* So that the log and the receipt say what the resumed program was really given. */
static void take_saved_arguments(struct start *start)
{
    struct buffer *saved = &start->args;
    json_get_bytes(start->checkpoint.facts, "args", saved);

    start->loaded->args.count = 0;
    for (size_t at = 0; at < saved->size; at += strlen(saved->data + at) + 1)
        words_add(&start->loaded->args, saved->data + at);
}

static bool open_saved(struct start *start, const struct start_settings *settings,
                       struct error *error)
{
    const char *path = settings->checkpoint;
    struct checkpoint *checkpoint = &start->checkpoint;

    checkpoint->fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (checkpoint->fd < 0)
        return fail_errno(error, "cannot open the checkpoint %s", path);
    if (!checkpoint_check(checkpoint, &start->loaded->image.digest, settings->digest, error))
        return fail(error, "cannot resume %s: %s", path, error->text);

    json_auto_t *shape = describe_shape(start);
    if (!json_equal(shape, json_object_get(checkpoint->facts, "shape")))
        return fail(error, "cannot resume %s: it was saved with another --without or --trace",
                    path);

    /* A guest saved by version 0.1.0 may have handed out any block of its larger spill disks. */
    const json_t *facts = checkpoint->facts;
    start->files->has_page_per_entry = !json_is_true(json_object_get(facts, "small_spills"));
    start->files->carried = json_object_get(facts, "carried");
    start->files->checkpoint = checkpoint->fd;

    take_saved_arguments(start);
    use_checkpoint(start, MONITOR_RESUMES);
    return true;
}

/* The key holds all that the guest can see before its warm start is cut. */
static json_t *make_warm_key(const struct start *start, bool terminal_input)
{
    const struct loaded_task *loaded = start->loaded;
    bool has_our_streams = !start->for_monitor.stepped;
    bool terminal_output = has_our_streams && isatty(STDOUT_FILENO);
    bool terminal_errors = has_our_streams && isatty(STDERR_FILENO);

    return json_pack("[so II bbb]", digest_format(&loaded->image.digest).text,
                     describe_guest(start), (json_int_t)loaded->limits.memory,
                     (json_int_t)loaded->limits.cpus, terminal_input, terminal_output,
                     terminal_errors);
}

static bool open_warm(struct start *start, bool terminal_input, struct error *error)
{
    if (start->description->env.count > 0) {
        say("starting cold: a warm start holds no parameter, and so cannot take --env");
        return true;
    }

    json_auto_t *key = make_warm_key(start, terminal_input);
    if (!warm_cache_open(&start->warm, key, error))
        return false;

    if (warm_cache_find(&start->warm, &start->loaded->image.digest, &start->checkpoint)) {
        use_checkpoint(start, MONITOR_STARTS_WARM);
        return true;
    }

    if (!draft_open(&start->warm.draft, start->warm.folder, S_IRUSR | S_IWUSR, error))
        return false;
    start->for_monitor.start = MONITOR_BOOTS_AND_SAVES;
    start->for_monitor.file = start->warm.draft.fd;
    return true;
}

bool start_has_checkpoints(const struct start *start)
{
    const struct start_settings *settings = &start->description->start;
    return settings->checkpoint || settings->warm || start->for_monitor.stepped;
}

bool start_choose(struct start *start, bool terminal_input, struct error *error)
{
    const struct start_settings *settings = &start->description->start;
    if (!start_has_checkpoints(start))
        return true;

    random_fill(&start->nonce, sizeof start->nonce); /* a checkpoint's own replaces it */
    if (settings->checkpoint && !open_saved(start, settings, error))
        return false;
    if (settings->warm)
        return open_warm(start, terminal_input, error);
    return true;
}

const char *start_checkpoint_digest(const struct start *start)
{
    return start->digest.text[0] ? start->digest.text : NULL;
}

const json_t *start_network_state(const struct start *start)
{
    if (start->for_monitor.start != MONITOR_RESUMES)
        return NULL;
    return json_object_get(start->checkpoint.facts, "network");
}

/* The nonce is public. Only the user's checkpoint key turns it into the CA's. */
bool start_make_ca_seed(const struct start *start, struct digest *seed, struct error *error)
{
    if (!start_has_checkpoints(start)) {
        random_fill(seed, sizeof *seed);
        return true;
    }

    struct digest_text nonce = digest_format(&start->nonce);
    return checkpoint_mac(nonce.text, strlen(nonce.text), seed, error);
}

bool start_compare_bindings(struct start *start, struct error *error)
{
    if (start->for_monitor.start != MONITOR_RESUMES)
        return true;

    const json_t *saved = json_object_get(start->checkpoint.facts, "content");
    for (size_t i = 0; i < start->files->count; i++) {
        json_auto_t *digest = describe_content(&start->files->grants[i]);
        if (json_is_null(digest) || !json_equal(digest, json_array_get(saved, i)))
            start->for_monitor.other_content |= 1ULL << i;
    }
    return own_file_check_place(start->description->start.checkpoint, start->files, error);
}

/* A warm start holds no task's data, so its facts say nothing of the bindings or the network. */
static bool keep_warm_start(struct start *start, const struct early_output *early,
                            const struct limits *left, struct error *error)
{
    if (early->size > 0 && !left)
        return true;
    if (early->size > 0 && !trial_check(&start->trial, early, left, error))
        return false;

    struct digest unused;
    json_auto_t *facts = describe_checkpoint(start);
    if (!checkpoint_seal(start->warm.draft.fd, &start->loaded->image.digest, facts, &unused, error))
        return false;
    return warm_cache_keep(&start->warm, error);
}

void start_finish(struct start *start, const struct monitor *monitor, const struct limits *left)
{
    if (start->for_monitor.start != MONITOR_BOOTS_AND_SAVES)
        return;

    struct error error;
    if (monitor->heard[MESSAGE_SAVED] &&
        !keep_warm_start(start, &monitor->early_output, left, &error))
        notice_say("no warm start is kept: %s", error.text);
    draft_close(&start->warm.draft);
}
