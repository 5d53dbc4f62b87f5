/*
 * A pull is two calls. `skopeo inspect --raw` gives the manifest that a name stands for now, and
 * `skopeo copy` then fetches by digest, so a tag that moves in between changes nothing. All that
 * skopeo prints may come from the registry, so it reaches the user only inside cordon's own,
 * escaped messages.
 */
#include "image/base/skopeo.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/process.h"
#include "image/base/platform.h"
#include "image/base/store.h"

#define JSON_SIZE_MAX (4 * MIB)

/* skopeo gets the store as its descriptor 3. */
#define STORE_PATH "/proc/self/fd/3/"

/* What a process has written is, for skopeo, very nearly what it has fetched. */
static uint64_t bytes_written_by(pid_t pid)
{
    CLEANUP(free_text) char *path = xasprintf("/proc/%d/io", pid);
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!read_path(path, &text, 4 * KIB))
        return 0;

    const char *line = strstr(text.data, "wchar:");
    return line ? strtoull(line + strlen("wchar:"), NULL, 10) : 0;
}

/* skopeo's last line is like: time="…" level=fatal msg="CAUSE" */
static bool explain_failure(int messages, int status, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    lseek(messages, 0, SEEK_SET);
    if (!read_to_end(messages, &text, MIB) || text.size == 0)
        return fail(error, "skopeo ended with status %d", status);

    const char *fatal = strstr(text.data, "level=fatal msg=");
    const char *cause = fatal ? fatal + strlen("level=fatal msg=") : text.data;
    bool wants_login = strcasestr(cause, "unauthorized") || strcasestr(cause, "authentication");
    return fail(error, "skopeo says %.*s%s", (int)MIN(strcspn(cause, "\n"), 1000), cause,
                wants_login ? ". Check the name, or log in with `skopeo login`" : "");
}

static bool run(const struct skopeo *skopeo, const char *const *argv, int output)
{
    CLEANUP(close_fd) int messages = memory_file("skopeo", NULL, 0);
    const int fds[] = {-1, output, messages, skopeo->store};
    const struct spawn spawn = {
        .path = "skopeo",
        .argv = argv,
        .fds = fds,
        .fd_count = ARRAY_COUNT(fds),
        .environment = environ,
    };

    struct process process;
    if (!process_spawn(&process, &spawn, skopeo->error)) {
        if (errno == ENOENT)
            return fail(skopeo->error, "pulling needs skopeo: install the package of that name");
        return false;
    }

    while (poll(&(struct pollfd){.fd = process.fd, .events = POLLIN}, 1, 200) == 0)
        progress_report(skopeo->progress, "pulling", bytes_written_by(process.pid) / MIB, "MiB");
    progress_clear(skopeo->progress);

    int status = process_wait(&process);
    if (status != 0)
        return explain_failure(messages, status, skopeo->error);
    return true;
}

/* skopeo would take the first amd64 image of an index, even one that needs a newer CPU. */
static bool choose_from_index(const json_t *manifests, struct digest *chosen, struct error *error)
{
    const json_t *best = NULL;
    unsigned best_rank = PLATFORM_UNSUITED;

    const json_t *descriptor;
    size_t i;
    json_array_foreach (manifests, i, descriptor) {
        unsigned rank = platform_rank_descriptor(descriptor);
        if (rank < best_rank) {
            best = descriptor;
            best_rank = rank;
        }
    }

    const char *digest = json_get_text(best, "digest");
    if (!digest || !digest_parse(digest, chosen))
        return fail(error, "it has no image for linux/amd64");
    return true;
}

bool skopeo_resolve(const struct skopeo *skopeo, const struct reference *reference,
                    struct resolution *resolution)
{
    const char *locator = reference_locator(skopeo->pool, reference);
    const char *argv[] = {"skopeo", "inspect", "--raw", locator, NULL};
    CLEANUP(close_fd) int output = memory_file("manifest", NULL, 0);
    if (!run(skopeo, argv, output))
        return false;

    CLEANUP(buffer_free) struct buffer text = {0};
    lseek(output, 0, SEEK_SET);
    if (!read_to_end(output, &text, JSON_SIZE_MAX))
        return fail_errno(skopeo->error, "cannot read its manifest");
    resolution->digest = sha256_of(text.data, text.size);
    if (reference->has_digest && !digest_equal(&resolution->digest, &reference->digest))
        return fail(skopeo->error, "the registry's manifest does not match its digest");

    resolution->locator = locator;
    if (reference->kind != REFERENCE_REGISTRY)
        return true;

    json_auto_t *manifest = json_parse_object(text.data, text.size, skopeo->error);
    if (!manifest)
        return fail(skopeo->error, "its manifest is not valid: %s", skopeo->error->text);

    struct reference exact = *reference;
    exact.has_digest = true;
    exact.digest = resolution->digest;
    const json_t *manifests = json_object_get(manifest, "manifests");
    if (manifests && !choose_from_index(manifests, &exact.digest, skopeo->error))
        return false;

    resolution->locator = reference_locator(skopeo->pool, &exact);
    return true;
}

static json_t *read_json(const struct skopeo *skopeo, const char *folder, const char *name,
                         struct buffer *text)
{
    const char *path = path_join(skopeo->pool, folder, name);
    CLEANUP(close_fd) int fd = openat(skopeo->store, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || !read_to_end(fd, text, JSON_SIZE_MAX)) {
        error_set(skopeo->error, true, "cannot read %s, which skopeo should have written", name);
        return NULL;
    }
    return json_parse_object(text->data, text->size, skopeo->error);
}

/* The name is made from the parsed digest, so it cannot lead out of the folder. */
static bool add_blob(const struct skopeo *skopeo, const json_t *descriptor, struct list *blobs)
{
    const char *text = json_get_text(descriptor, "digest");
    struct digest digest;
    if (!text || !digest_parse(text, &digest))
        return fail(skopeo->error, "a descriptor has no SHA-256 digest");

    struct cached_name name = cached_name(&digest, "");
    if (!list_has_text(blobs, name.text))
        list_add(blobs, pool_printf(skopeo->pool, "%s", name.text));
    return true;
}

static bool list_blobs(const struct skopeo *skopeo, const char *layout, struct fetched *fetched)
{
    json_auto_t *index = read_json(skopeo, layout, "index.json", &fetched->index);
    if (!index)
        return false;
    if (!add_blob(skopeo, json_array_get(json_object_get(index, "manifests"), 0), &fetched->blobs))
        return false;

    CLEANUP(buffer_free) struct buffer text = {0};
    json_auto_t *manifest = read_json(skopeo, STORE_BLOBS, fetched->blobs.items[0], &text);
    if (!manifest)
        return false;
    if (!add_blob(skopeo, json_object_get(manifest, "config"), &fetched->blobs))
        return false;

    const json_t *layer;
    size_t i;
    json_array_foreach (json_object_get(manifest, "layers"), i, layer)
        if (!add_blob(skopeo, layer, &fetched->blobs))
            return false;
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

static void remove_layout(const struct skopeo *skopeo, const char *layout)
{
    const char *path = pool_printf(skopeo->pool, "/proc/self/fd/%d/%s", skopeo->store, layout);
    nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

bool skopeo_fetch(const struct skopeo *skopeo, const struct resolution *resolution,
                  struct fetched *fetched)
{
    const char *layout =
        pool_printf(skopeo->pool, "%s", cached_name(&resolution->digest, ".pull").text);
    const char *layers = STORE_PATH STORE_LAYERS;
    const char *argv[] = {
        "skopeo",
        "--override-os=linux",
        "--override-arch=amd64",
        "copy",
        "--quiet",
        "--remove-signatures", /* once the user's policy has checked them */
        "--dest-oci-accept-uncompressed-layers",
        "--dest-shared-blob-dir",
        layers,
        resolution->locator,
        pool_printf(skopeo->pool, "oci:" STORE_PATH "%s:image", layout),
        NULL,
    };

    remove_layout(skopeo, layout); /* a pull that was killed leaves one */
    bool ok = run(skopeo, argv, -1);
    if (ok)
        ok = list_blobs(skopeo, layout, fetched);
    remove_layout(skopeo, layout);
    return ok;
}
