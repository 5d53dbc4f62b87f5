#include "clients/oci/bundle.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"

#define CONFIG_SIZE_MAX   (16 * MIB)
#define NUMBER_MAX        (1ULL << 53)
#define ID_MAX            (UINT32_MAX - 1)
#define CPU_PERIOD_USUAL  100000
#define MOUNT_NOTICES_MAX 20

static json_t *member(const json_t *object, const char *outer, const char *inner)
{
    return json_object_get(json_object_get(object, outer), inner);
}

/* Anything but a positive number is 0. */
static uint64_t number(const json_t *object, const char *outer, const char *inner, uint64_t most)
{
    double value = json_number_value(member(object, outer, inner));
    return value >= (double)most ? most : (uint64_t)MAX(value, 0);
}

static bool has_text(const json_t *list, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcmp(json_string_value(json_array_get(list, i)) ?: "", text) == 0)
            return true;
    return false;
}

static bool is_list_of_texts(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_string(json_array_get(list, i)))
            return false;
    }
    return !list || json_is_null(list) || json_is_array(list);
}

static const char *in_bundle(const struct bundle *bundle, const char *path)
{
    return *path == '/' ? path : xasprintf("%s/%s", bundle->path, path);
}

/* Whether the value is a whole number in this range. An absent one is 0. */
static bool is_whole(const json_t *value, double least, double most)
{
    double real = json_number_value(value);
    bool is_number = !value || json_is_number(value);
    return is_number && real >= least && real <= most && real == (double)(int64_t)real;
}

static bool read_user(struct bundle *bundle, const json_t *user, struct error *error)
{
    const json_t *id = json_object_get(user, "uid");
    const json_t *group = json_object_get(user, "gid");
    if (!is_whole(id, 0, ID_MAX) || !is_whole(group, 0, ID_MAX))
        return fail(error, "process.user has a uid or gid that Linux does not");

    struct buffer text = {0};
    buffer_printf(&text, "%.0f:%.0f", json_number_value(id), json_number_value(group));

    const json_t *other;
    size_t i;
    json_array_foreach (json_object_get(user, "additionalGids"), i, other) {
        if (!is_whole(other, 0, ID_MAX))
            return fail(error, "process.user.additionalGids[%zu] is no group's number", i);
        if (json_number_value(other) != json_number_value(group))
            buffer_printf(&text, ",%.0f", json_number_value(other));
    }
    bundle->user = text.data;
    return true;
}

static bool read_oom_score(struct bundle *bundle, const json_t *adjustment, struct error *error)
{
    if (!adjustment || json_is_null(adjustment))
        return true;
    if (!is_whole(adjustment, -1000, 1000))
        return fail(error, "process.oomScoreAdj must be from -1000 to 1000");

    bundle->oom_score = xasprintf("%.0f", json_number_value(adjustment));
    return true;
}

static bool read_process(struct bundle *bundle, struct error *error)
{
    const json_t *process = json_object_get(bundle->config, "process");
    const json_t *env = json_object_get(process, "env");
    bundle->args = json_object_get(process, "args");
    bundle->cwd = json_get_text(process, "cwd");
    bundle->terminal = json_is_true(json_object_get(process, "terminal"));
    bundle->rows = (unsigned short)number(process, "consoleSize", "height", USHRT_MAX);
    bundle->columns = (unsigned short)number(process, "consoleSize", "width", USHRT_MAX);
    if (!json_array_size(bundle->args) || !is_list_of_texts(bundle->args))
        return fail(error, "process.args must be a list of one string or more");
    if (!bundle->cwd || *bundle->cwd != '/')
        return fail(error, "process.cwd must be an absolute path");
    if (!is_list_of_texts(env))
        return fail(error, "process.env must be a list of strings");
    bundle->env = json_object();
    for (size_t i = 0; i < json_array_size(env); i++) {
        const char *entry = json_string_value(json_array_get(env, i));
        size_t length = strcspn(entry, "=");
        if (!length || !entry[length])
            return fail(error, "process.env[%zu] is not NAME=VALUE", i);
        json_object_setn_new(bundle->env, entry, length, json_string(entry + length + 1));
    }
    if (!read_user(bundle, json_object_get(process, "user"), error))
        return false;
    return read_oom_score(bundle, json_object_get(process, "oomScoreAdj"), error);
}

/* How many a list such as "0-3,7" names. It is 0, for no limit, if the text is not such a list. */
static uint64_t count_cpus(const char *list)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    while (*list) {
        char *end;
        unsigned long first = strtoul(list, &end, 10);
        unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        if (end == list || (*end && *end != ',') || last >= CPU_SETSIZE)
            return 0;

        for (unsigned long cpu = first; cpu <= last; cpu++)
            CPU_SET(cpu, &set);
        list = *end ? end + 1 : end;
    }
    return (uint64_t)CPU_COUNT(&set);
}

static void read_linux(struct bundle *bundle)
{
    const json_t *namespaces = member(bundle->config, "linux", "namespaces");
    for (size_t i = 0; i < json_array_size(namespaces); i++) {
        const json_t *namespace = json_array_get(namespaces, i);
        const char *path = json_get_text(namespace, "path");
        if (strcmp(json_get_text(namespace, "type") ?: "", "network") == 0) {
            bundle->own_network = true;
            bundle->network_path = path && *path ? path : NULL;
        }
    }
    const char *cgroup = json_get_text(json_object_get(bundle->config, "linux"), "cgroupsPath");
    bundle->cgroup = cgroup && *cgroup ? cgroup : NULL;

    const json_t *resources = member(bundle->config, "linux", "resources");
    uint64_t quota = number(resources, "cpu", "quota", NUMBER_MAX);
    uint64_t period = number(resources, "cpu", "period", NUMBER_MAX) ?: CPU_PERIOD_USUAL;
    bundle->memory = number(resources, "memory", "limit", NUMBER_MAX);
    bundle->cpu_percent = quota ? MAX(100 * quota / period, 1) : 0;
    bundle->cpu_set_size = count_cpus(json_string_value(member(resources, "cpu", "cpus")) ?: "");
}

static bool read_config(struct bundle *bundle, struct error *error)
{
    const char *version = json_get_text(bundle->config, "ociVersion");
    const char *rootfs = json_get_text(json_object_get(bundle->config, "root"), "path");
    if (!version || strncmp(version, "1.", 2) != 0)
        return fail(error, "ociVersion must be 1.x");
    if (!rootfs || !*rootfs)
        return fail(error, "root.path is missing");
    bundle->rootfs = in_bundle(bundle, rootfs);
    bundle->mounts = json_object_get(bundle->config, "mounts");
    bundle->annotations = json_object_get(bundle->config, "annotations");
    const char *type = json_get_text(bundle->annotations, "io.kubernetes.cri.container-type");
    bundle->is_pod = type && strcmp(type, "sandbox") == 0;
    read_linux(bundle);
    return read_process(bundle, error);
}

bool bundle_load(struct bundle *bundle, const char *path, struct error *error)
{
    *bundle = (struct bundle){.path = realpath(path, NULL)};
    if (!bundle->path)
        return fail_errno(error, "cannot find the bundle %s", path);
    const char *name = in_bundle(bundle, "config.json");
    struct buffer text = {0};
    int fd = open(name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || !read_to_end(fd, &text, CONFIG_SIZE_MAX))
        return fail_errno(error, "cannot read %s, of at most 16MiB", name);
    close(fd);
    /* An unlimited rlimit is 2^64 - 1, which is above jansson's integers. */
    json_error_t why;
    bundle->config = json_loadb(text.data ?: "", text.size,
                                JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &why);
    buffer_free(&text);
    if (!bundle->config)
        return fail(error, "%s:%d: %s", name, why.line, why.text);
    return read_config(bundle, error) || fail(error, "%s: %s", name, error->text);
}

const char *bundle_bind_source(const struct bundle *bundle, const json_t *mount)
{
    const json_t *options = json_object_get(mount, "options");
    const char *source = json_get_text(mount, "source");
    bool binds = strcmp(json_get_text(mount, "type") ?: "", "bind") == 0 ||
                 has_text(options, "bind") || has_text(options, "rbind");
    return binds && source ? in_bundle(bundle, source) : NULL;
}

bool bundle_mount_is_read_only(const json_t *mount)
{
    const json_t *options = json_object_get(mount, "options");
    return has_text(options, "ro") || has_text(options, "rro");
}

/* Every container is sent these. The guest has its own, or does without. */
static bool is_routine(const struct bundle *bundle, const json_t *mount, const char *destination)
{
    static const char *const paths[] = {
        "/etc/hosts", "/etc/hostname",        "/etc/resolv.conf",
        "/dev/shm",   "/dev/termination-log", "/var/run/secrets/kubernetes.io/serviceaccount",
    };
    for (size_t i = 0; i < ARRAY_COUNT(paths); i++)
        if (strcmp(destination, paths[i]) == 0)
            return true;
    return !bundle_bind_source(bundle, mount) &&
           (strcmp(json_get_text(mount, "type") ?: "", "tmpfs") == 0 ||
            path_is_within(destination, "/proc") || path_is_within(destination, "/sys") ||
            path_is_within(destination, "/dev"));
}

static bool has_hooks(const struct bundle *bundle)
{
    const char *name;
    const json_t *list;
    json_object_foreach (json_object_get(bundle->config, "hooks"), name, list)
        if (json_array_size(list))
            return true;
    return false;
}

static bool is_among(const json_t *list, const json_t *item)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_array_get(list, i) == item)
            return true;
    return false;
}

void bundle_list_withheld(const struct bundle *bundle, const json_t *granted, json_t *notices)
{
    const json_t *capabilities = member(bundle->config, "process", "capabilities");
    if (has_text(json_object_get(capabilities, "bounding"), "CAP_SYS_ADMIN"))
        json_array_append_new(notices, json_string("the container gets no privilege on the host"));
    if (json_array_size(member(bundle->config, "linux", "devices")))
        json_array_append_new(notices,
                              json_string("the container gets none of the host's devices"));
    if (has_hooks(bundle))
        json_array_append_new(notices, json_string("the bundle's hooks are not run"));
    size_t left_out = 0;
    for (size_t i = 0; i < json_array_size(bundle->mounts); i++) {
        const json_t *mount = json_array_get(bundle->mounts, i);
        const char *destination = json_get_text(mount, "destination") ?: "";
        if (!is_among(granted, mount) && !is_routine(bundle, mount, destination) &&
            ++left_out <= MOUNT_NOTICES_MAX)
            json_array_append_new(
                notices, json_sprintf("the mount at %s is left out, because no grant takes it",
                                      strlen(destination) < 4096 ? destination : "a long path"));
    }
    if (left_out > MOUNT_NOTICES_MAX)
        json_array_append_new(
            notices, json_sprintf("%zu more mounts are left out", left_out - MOUNT_NOTICES_MAX));
}
