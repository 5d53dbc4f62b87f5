#include "clients/oci/task.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/process.h"
#include "clients/oci/rights.h"
#include "clients/oci/rootfs.h"
#include "clients/oci/roots.h"
#include "image/base/store.h"

#define SPEC_NAME  "task.yaml"
#define IMAGE_NAME "task.img"

struct plan {
    struct oci_task *task;
    const struct bundle *bundle;
    const struct operator_config *config;
    struct rights rights;
    json_t *granted; /* the mounts that grants have taken */
    const char *cordon, *scratch;
    const char *archive; /* of the root */
    int rootfs;
    struct error *error;
};

static void add_word(struct plan *plan, const char *word)
{
    json_array_append_new(plan->task->argv, json_string_nocheck(word));
}

static void add_option(struct plan *plan, const char *name, const char *value)
{
    if (value)
        add_word(plan, xasprintf("%s=%s", name, value));
}

/* Of several at one place, the last would hide the others. */
static json_t *find_mount(const struct bundle *bundle, const char *path)
{
    json_t *found = NULL;
    for (size_t i = 0; i < json_array_size(bundle->mounts); i++) {
        json_t *mount = json_array_get(bundle->mounts, i);
        const char *destination = json_get_text(mount, "destination") ?: "";
        size_t length = strlen(path);
        if (strncmp(destination, path, length) == 0 &&
            !destination[length + strspn(destination + length, "/")])
            found = mount;
    }
    return found;
}

/* The source is judged and passed on as a descriptor, so a link that changes later is not followed.
 */
static bool bind_mount(struct plan *plan, const struct grant *grant, const char *allowed)
{
    json_t *mount = find_mount(plan->bundle, grant->path);
    const char *source = bundle_bind_source(plan->bundle, mount);
    if (!source)
        return fail(plan->error, "the grant %s needs a bind mount or a volume at %s", grant->name,
                    grant->path);
    if (grant->writable && bundle_mount_is_read_only(mount))
        return fail(plan->error, "the grant %s writes to %s, which is mounted read-only",
                    grant->name, grant->path);
    char real[PATH_MAX], folder[PATH_MAX];
    int fd = open(source, O_PATH);
    const char *pinned = xasprintf("/proc/self/fd/%d", fd);
    if (!realpath(allowed, folder))
        return fail_errno(plan->error, "the grant %s: mounts_under %s", grant->name, allowed);
    if (fd < 0 || !realpath(pinned, real) || !path_is_within(real, folder))
        return fail(plan->error,
                    "the grant %s takes what lies under %s, and %s is missing or is "
                    "elsewhere",
                    grant->name, allowed, source);
    json_array_append(plan->granted, mount);
    add_option(plan, "--bind", xasprintf("%s=%s", grant->name, pinned));
    return true;
}

/* Gives the option the operator's value for this grant, which must be there. */
static bool supply(struct plan *plan, const struct grant *grant, const char *key,
                   const char *option)
{
    const char *value = json_get_text(json_object_get(plan->config->grants, grant->name), key);
    if (!value)
        return fail(plan->error, "the operator's configuration has no %s%s for the grant %s", key,
                    grant_is_network(grant) ? "" : " or mounts_under", grant->name);

    add_option(plan, option, xasprintf("%s=%s", grant->name, value));
    return true;
}

static bool supply_grant(struct plan *plan, const struct grant *grant)
{
    if (grant_is_network(grant))
        plan->task->has_network = true;

    if (grant->kind == GRANT_LISTEN)
        return supply(plan, grant, "listen", "--bind");
    if (grant_needs_secret(grant))
        return supply(plan, grant, "secret", "--secret");
    if (grant_is_network(grant))
        return true;

    const json_t *supplied = json_object_get(plan->config->grants, grant->name);
    const char *allowed = json_get_text(supplied, "mounts_under");
    if (allowed)
        return bind_mount(plan, grant, allowed);
    return supply(plan, grant, "bind", "--bind");
}

static bool lower_limit(struct plan *plan, const char *assignment)
{
    add_option(plan, "--limit", assignment);
    return limits_lower(&plan->rights.table.limits, assignment, plan->error) ||
           fail(plan->error, "the container's resource limits: %s", plan->error->text);
}

static bool lower_limits(struct plan *plan)
{
    const struct bundle *bundle = plan->bundle;
    const struct limits *limits = &plan->rights.table.limits;
    if (bundle->memory && bundle->memory < limits->memory)
        if (!lower_limit(plan, xasprintf("memory=%" PRIu64 "B", bundle->memory)))
            return false;

    /* A quota of one and a half cores takes two vCPUs, and has no use for more. */
    uint64_t cpus = limits->cpus;
    if (bundle->cpu_percent)
        cpus = MIN(cpus, (bundle->cpu_percent + 99) / 100);
    if (bundle->cpu_set_size)
        cpus = MIN(cpus, bundle->cpu_set_size);
    if (cpus < limits->cpus && !lower_limit(plan, xasprintf("cpus=%" PRIu64, cpus)))
        return false;

    uint64_t share = MIN(limits->cpu_percent ?: UINT64_MAX, 100 * cpus);
    if (!bundle->cpu_percent || bundle->cpu_percent >= share)
        return true;
    return lower_limit(plan, xasprintf("cpu=%" PRIu64 "%%", bundle->cpu_percent));
}

static void add_operator_options(struct plan *plan, const char *id)
{
    const struct operator_config *config = plan->config;
    /* Else cordon would ask on its terminal, where the container's own user sits. */
    add_option(plan, "--approver",
               config->approver
                   ?: plan->bundle->terminal ? "/bin/false"
                                             : NULL);
    add_option(plan, "--approval-timeout", config->approval_timeout);
    add_option(plan, "--proxy", config->proxy);
    add_option(plan, "--control", CONTAINER_CONTROL);
    add_word(plan, "--forward-signals");
    if (config->logs)
        add_option(plan, "--log",
                   xasprintf("%s/%s-%ld-%d.jsonl", config->logs, id, time(NULL), getpid()));
    if (config->require_hardware)
        add_word(plan, "--require-hardware");
}

static int create_file(struct plan *plan, const char *name)
{
    int fd = open(xasprintf("%s/%s", plan->scratch, name), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                  0600);
    if (fd < 0)
        error_set(plan->error, true, "cannot write in %s", plan->scratch);
    return fd;
}

static bool write_file(struct plan *plan, const char *name, const char *text)
{
    int fd = create_file(plan, name);
    return fd >= 0 && ((write_all(fd, text, strlen(text)) && close(fd) == 0) ||
                       fail_errno(plan->error, "cannot write in %s", plan->scratch));
}

/* It names only files of ours: each `ca` becomes a copy of the text that the cap was held against.
 */
static bool write_spec(struct plan *plan)
{
    json_t *spec = plan->rights.spec, *args = json_copy(plan->bundle->args);
    for (size_t i = 0; i < plan->rights.table.grant_count; i++) {
        const struct grant *grant = &plan->rights.table.grants[i];
        const char *name = xasprintf("%s.pem", grant->name);
        if (grant->ca && !write_file(plan, name, grant->ca))
            return false;
        if (grant->ca)
            json_object_set_new(json_object_get(json_object_get(spec, "grants"), grant->name), "ca",
                                json_string(name));
    }
    json_object_set(spec, "program", json_array_get(args, 0));
    json_array_remove(args, 0);
    json_object_update_new(spec,
                           json_pack("{so sO ss ss}", "args", args, "env", plan->bundle->env,
                                     "workdir", plan->bundle->cwd, "user", plan->bundle->user));
    struct buffer text = {0};
    rights_format(spec, &text);
    return write_file(plan, SPEC_NAME, text.data);
}

static bool pack_into_scratch(struct plan *plan)
{
    CLEANUP(close_fd) int fd = create_file(plan, RIGHTS_BASE);
    if (fd < 0)
        return false;
    return rootfs_pack(plan->rootfs, fd, plan->error);
}

/* The spec names the archive by a link, so that the image's digest does not depend on the host. */
static bool write_base(struct plan *plan)
{
    const char *base = xasprintf("%s/" RIGHTS_BASE, plan->scratch);
    CLEANUP(close_fd) int store = store_open(plan->error);
    if (store < 0) {
        plan->archive = base;
        return pack_into_scratch(plan);
    }

    plan->archive = roots_find_or_pack(store, plan->rootfs, plan->error);
    if (!plan->archive)
        return false;
    if (symlink(plan->archive, base) != 0)
        return fail_errno(plan->error, "cannot write in %s", plan->scratch);
    return true;
}

static const char *last_line(int fd, struct buffer *text)
{
    if (lseek(fd, 0, SEEK_SET) != 0 || !read_to_end(fd, text, MIB) || !text->size)
        return "";
    text->data[text->size - 1] = '\0';
    const char *newline = strrchr(text->data, '\n');
    return newline ? newline + 1 : text->data;
}

/* The image keeps no name, so its space is freed when the container's processes are gone. */
static bool build(struct plan *plan)
{
    const char *image = xasprintf("%s/" IMAGE_NAME, plan->scratch);
    const char *argv[] = {plan->cordon, "build",       xasprintf("%s/" SPEC_NAME, plan->scratch),
                          "--source",   plan->archive, "-o",
                          image,        NULL};
    int fds[] = {-1, memfd_create("out", MFD_CLOEXEC), memfd_create("err", MFD_CLOEXEC)};
    struct spawn spawn = {
        .path = plan->cordon, .argv = argv, .fds = fds, .fd_count = 3, .environment = environ};
    struct process builder;
    struct buffer text = {0};
    if (!process_spawn(&builder, &spawn, plan->error))
        return false;
    int status = process_wait(&builder);
    const char *said = last_line(fds[status == 0 ? STDOUT_FILENO : STDERR_FILENO], &text);
    if (status != 0)
        return fail(plan->error, "cannot make a task of the container: %s",
                    *said ? rights_skip_place(said) : "the build was stopped");
    int fd = open(image, O_RDONLY);
    if (fd < 0)
        return fail_errno(plan->error, "cannot open %s", image);
    add_option(plan, "--digest", said); /* the cap is the operator's review */
    add_word(plan, xasprintf("/proc/self/fd/%d", fd));
    return true;
}

bool task_prepare(struct oci_task *task, const struct container *container,
                  const struct bundle *bundle, const struct operator_config *config,
                  struct error *error)
{
    *task = (struct oci_task){.argv = json_array(), .notices = json_array()};
    struct plan plan = {task, bundle, config, .granted = json_array(), .error = error};
    if (!(plan.cordon = process_find_helper("cordon", error)))
        return false;
    if ((plan.rootfs = open(bundle->rootfs, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_errno(error, "cannot open the container's root %s", bundle->rootfs);
    if (!rights_load(&plan.rights, plan.rootfs, config->cap, error))
        return false;
    if (config->logs && !make_folders(config->logs, 0700))
        return fail_errno(error, "cannot make the folder for logs %s", config->logs);
    add_word(&plan, plan.cordon);
    add_word(&plan, "run");
    add_operator_options(&plan, container->id);
    for (size_t i = 0; i < plan.rights.table.grant_count; i++)
        if (!supply_grant(&plan, &plan.rights.table.grants[i]))
            return false;
    bundle_list_withheld(bundle, plan.granted, task->notices);
    return lower_limits(&plan) &&
           (plan.scratch = container_make_scratch(container, config->scratch, error)) &&
           write_spec(&plan) && write_base(&plan) && build(&plan) && close(plan.rootfs) == 0 &&
           container_remove_scratch(container, error);
}
