/*
 * A base is known by a digest: that of its file, or that of the manifest that its name stands for.
 * If the store has it unpacked under that digest, the build starts from there. Otherwise it is
 * fetched if need be, packed into one archive, unpacked by the jailed helper, and stored. Builds
 * that need the same base take turns, so only the first does that work.
 */
#include "image/base/base.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "image/base/pack.h"
#include "image/base/store.h"
#include "image/base/unpacked.h"
#include "image/build/scratch.h"

struct job {
    struct stage *stage;
    const struct base_request *request;
    struct source *source;
    int store; /* or -1, which will do for a file */
    struct error *error;
};

/* On success the stage has its base. */
static bool open_stored(struct job *job, const struct digest *key)
{
    job->stage->base = cached_open(job->store, cached_name(key, STORE_BASE_SUFFIX).text);
    return job->stage->base >= 0;
}

static bool unpack_into(struct job *job, int archive, const char *tag, struct draft *draft)
{
    struct stage *stage = job->stage;
    if (!unpacked_make(archive, tag, draft->fd, draft->folder, &stage->progress, job->error))
        return false;

    stage->base = fcntl(draft->fd, F_DUPFD_CLOEXEC, 0);
    if (stage->base < 0)
        return fail_errno(job->error, "cannot open a temporary file");
    return true;
}

static int work_folder(const struct job *job)
{
    return job->store >= 0 ? job->store : job->request->scratch;
}

static bool unpack_and_store(struct job *job, int archive, const char *tag,
                             const struct digest *key)
{
    CLEANUP(draft_close) struct draft draft;
    if (!draft_open(&draft, work_folder(job), 0600, job->error))
        return false;
    if (!unpack_into(job, archive, tag, &draft))
        return false;
    if (job->store < 0)
        return true;

    if (!cached_commit(&draft, cached_name(key, STORE_BASE_SUFFIX).text, job->error))
        return false;
    store_trim(job->store);
    return true;
}

/* An archive that has the stamp with which it was last read need not be read again. */
static bool learn_digest(struct job *job, struct host_file *file)
{
    struct stage *stage = job->stage;
    if (job->store < 0 || S_ISDIR(file->stamp.mode) || stage->host.unsettled)
        return pack_host_base(stage, file, job->source, -1, job->error);

    /* Opening it shows that this build may read it. */
    CLEANUP(close_fd) int fd = host_open(&stage->host, file, job->error);
    if (fd < 0)
        return false;

    struct digest stamp = sha256_of(&file->stamp, sizeof file->stamp);
    const char *name = pool_printf(&stage->pool, "file:%s", digest_format(&stamp).text);
    struct digest *known = pool_new(&stage->pool, sizeof *known);
    job->source->digest = known;
    if (store_read_name(job->store, name, known))
        return true;

    if (!pack_host_base(stage, file, job->source, -1, job->error))
        return false;
    return store_record_name(job->store, name, job->source->digest, job->error);
}

static bool open_file(struct job *job)
{
    struct stage *stage = job->stage;
    const struct reference *reference = &job->request->reference;
    const char *path = path_join(&stage->pool, job->request->folder, reference->path);
    struct host_file *file = host_resolve(&stage->host, path, NULL);
    if (!file && errno == ENOENT && reference->path == reference->text && *reference->text != '/')
        return fail(job->error, "there is no file %s. An image in a registry is written %s", path,
                    REFERENCE_REGISTRY_PREFIX "NAME");
    if (!file)
        return fail_errno(job->error, "cannot read %s", path);

    if (!learn_digest(job, file))
        return false;
    struct digest digest = source_digest(job->source);
    struct digest key = store_key(&digest, reference->tag);

    CLEANUP(close_fd) int turn = cached_take_turn(&key);
    if (open_stored(job, &key))
        return true;

    /* The digest that is recorded must be that of the very bytes that are unpacked. */
    struct source copy = {0};
    CLEANUP(close_fd) int archive = draft_open_scratch(work_folder(job), job->error);
    if (archive < 0)
        return false;
    if (!pack_host_base(stage, file, &copy, archive, job->error))
        return false;
    struct digest copied = source_digest(&copy);
    if (!digest_equal(&copied, &digest))
        return fail(job->error, "%s changed during the build: try again", path);

    return unpack_and_store(job, archive, reference->tag, &key);
}

/* What was typed before the question was shown is no answer to it. */
static bool ask_on_terminal(const char *locator)
{
    CLEANUP(close_fd) int terminal = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal < 0 || tcgetpgrp(terminal) != getpgrp())
        return false;

    CLEANUP(buffer_free) struct buffer question = {0};
    buffer_append_text(&question, "cordon: this spec needs ");
    text_escape(&question, locator, strlen(locator));
    buffer_append_text(&question, "\ncordon: pull it, with your logins? [y/N] ");
    tcflush(terminal, TCIFLUSH);
    if (!write_all(terminal, question.data, question.size))
        return false;

    char answer[256] = "";
    if (read(terminal, answer, sizeof answer - 1) < 0)
        return false;
    return strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0;
}

static bool check_pull_allowed(struct job *job, const char *locator)
{
    progress_clear(&job->stage->progress);
    if (job->request->pull != PULL_ASK || ask_on_terminal(locator))
        return true;
    return fail(job->error, "it has to be fetched, and a spec cannot ask for that by itself: if "
                            "you agree, add --pull");
}

/* skopeo takes a layer that is already here on trust, so a damaged one would stay for ever. */
static void forget_blobs(struct job *job, const struct list *blobs)
{
    for (size_t i = 0; i < blobs->count; i++)
        unlinkat(job->store, path_join(&job->stage->pool, STORE_BLOBS, blobs->items[i]), 0);
}

static bool unpack_fetched(struct job *job, const struct fetched *fetched, const struct digest *key)
{
    CLEANUP(close_fd) int archive = draft_open_scratch(job->store, job->error);
    if (archive < 0)
        return false;
    if (!pack_fetched_base(job->stage, job->store, fetched, archive, job->error))
        return false;
    return unpack_and_store(job, archive, "", key);
}

static bool fetch(struct job *job, const struct skopeo *skopeo, const struct resolution *resolution)
{
    struct digest key = store_key(&resolution->digest, "");
    CLEANUP(close_fd) int turn = cached_take_turn(&key);
    if (open_stored(job, &key))
        return true;

    say("pulling %s", job->request->reference.text);
    struct fetched fetched = {0};
    bool ok = skopeo_fetch(skopeo, resolution, &fetched);
    if (ok)
        ok = unpack_fetched(job, &fetched, &key);
    if (!ok)
        forget_blobs(job, &fetched.blobs);

    buffer_free(&fetched.index);
    list_free(&fetched.blobs);
    return ok;
}

static bool pull(struct job *job, const struct reference *reference, struct digest *digest)
{
    struct stage *stage = job->stage;
    if (!check_pull_allowed(job, reference_locator(&stage->pool, reference)))
        return false;

    const struct skopeo skopeo = {&stage->pool, &stage->progress, job->store, job->error};
    struct resolution resolution;
    if (!skopeo_resolve(&skopeo, reference, &resolution))
        return false;
    *digest = resolution.digest;
    return fetch(job, &skopeo, &resolution);
}

/* A digest is recorded with its repository, so that no spec can pass one image off as another. */
static bool record_names(struct job *job, const struct reference *reference,
                         const struct digest *digest)
{
    struct pool *pool = &job->stage->pool;
    struct reference exact = *reference;
    exact.has_digest = true;
    exact.digest = *digest;

    if (!store_record_name(job->store, reference_locator(pool, &exact), digest, job->error))
        return false;
    return store_record_name(job->store, reference_locator(pool, reference), digest, job->error);
}

static bool open_from_registry(struct job *job, struct digest *digest)
{
    struct stage *stage = job->stage;
    struct reference reference = job->request->reference;
    if (job->request->pin && !reference.has_digest) {
        reference.has_digest = true;
        reference.digest = *job->request->pin;
    }
    const char *locator = reference_locator(&stage->pool, &reference);

    struct digest name_key = sha256_of(locator, strlen(locator));
    CLEANUP(close_fd) int turn = cached_take_turn(&name_key);
    if (job->request->pull != PULL_ALWAYS && store_read_name(job->store, locator, digest)) {
        struct digest key = store_key(digest, "");
        open_stored(job, &key);
    }

    if (stage->base < 0) {
        if (!pull(job, &reference, digest))
            return false;
        if (!record_names(job, &reference, digest))
            return false;
    }

    /* A cached image is stale once `cordon pull` has moved the tag. */
    store_stamp_name(job->store, &stage->host, locator);
    return true;
}

static bool open_base(struct job *job)
{
    struct stage *stage = job->stage;
    const struct reference *reference = &job->request->reference;
    if (reference->kind == REFERENCE_FILE)
        return open_file(job);
    if (job->store < 0)
        return fail(job->error, "there is nowhere to keep it, because %s", job->error->text);

    struct digest *digest = pool_new(&stage->pool, sizeof *digest);
    job->source->digest = digest;
    if (reference->kind == REFERENCE_REGISTRY)
        return open_from_registry(job, digest);

    /* An engine's tag moves with each `docker build`, and no stamp would show that. */
    stage->host.unsettled = true;
    return pull(job, reference, digest);
}

bool base_add(struct stage *stage, const struct base_request *request,
              struct base_defaults *defaults, struct error *error)
{
    *defaults = (struct base_defaults){0};
    CLEANUP(close_fd) int store = store_open(error);
    struct job job = {
        .stage = stage,
        .request = request,
        .source = stage_add_source(stage, SOURCE_BASE, request->reference.text),
        .store = store,
        .error = error,
    };

    bool ok = open_base(&job);
    if (ok)
        ok = unpacked_load(stage, defaults, error);
    if (!ok)
        return fail(error, "the base %s: %s", request->reference.text, error->text);
    return true;
}
