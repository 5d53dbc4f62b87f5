/* All that the monitor is given. It gets descriptors that are already open, and no host path. */
#include "launcher/task/task.h"

#include <string.h>

_Static_assert(3 * TABLE_FILE_GRANTS_MAX < MONITOR_DEVICES_MAX, "every grant's devices must fit");

/* Each of these two returns the offset at which it began. */

static size_t add_string(struct buffer *strings, const char *text)
{
    size_t offset = strings->size;
    buffer_append(strings, text, strlen(text) + 1);
    return offset;
}

static size_t add_words(struct buffer *strings, const struct words *words)
{
    size_t offset = strings->size;
    for (size_t i = 0; i < words->count; i++)
        add_string(strings, words->items[i]);
    return offset;
}

static void add_file_devices(struct monitor_task *task, const struct file_grant *file, size_t path)
{
    const struct monitor_device possible[] = {
        {MONITOR_LOWER, file->lower_fd, file->lower_size, false, path},
        {MONITOR_SPILL, file->spill_fd, file->spill_size, true, path},
        {MONITOR_DISK, file->disk_fd, file->disk_size, file->grant->writable, path},
        {MONITOR_EXPORT, file->unpacker.stream, file->grant->size, true, path},
    };
    for (size_t i = 0; i < ARRAY_COUNT(possible); i++)
        if (possible[i].fd >= 0)
            task->devices[task->device_count++] = possible[i];
}

bool task_give_to_monitor(struct task *parts, const int streams[3], struct error *error)
{
    const struct loaded_task *loaded = &parts->loaded;
    struct monitor_task task = {
        .image = loaded->image,
        .throttle = parts->clock.meters,
        .checkpoints = parts->start.for_monitor,
        .spawn = loaded->table.spawn,
        .trace = parts->description->trace,
        .terminal_input = parts->terminal.relayed,
        .terminal = terminal_size(&parts->terminal),
    };

    task.cpus = loaded->limits.cpus;
    /* Guard: memory-limit */
    task.memory = loaded->limits.memory;
    /* Guard: output-limit */
    task.output_limit = loaded->limits.output;
    /* Guard: scratch-limit */
    task.scratch = loaded->limits.scratch;
    parts->monitor.open_scratch_file = open_temporary_file;

    CLEANUP(buffer_free) struct buffer strings = {0};
    add_words(&strings, &loaded->args);
    task.env = add_words(&strings, &loaded->env);
    task.workdir = add_string(&strings, loaded->table.workdir);
    task.user = add_string(&strings, loaded->table.user ?: "");
    task.ca = add_string(&strings, parts->network.ca ?: "");

    for (size_t i = 0; i < parts->files.count; i++) {
        const struct file_grant *file = &parts->files.grants[i];
        add_file_devices(&task, file, add_string(&strings, file->grant->path));
    }
    if (loaded->networked)
        task.devices[task.device_count++] =
            (struct monitor_device){.role = MONITOR_NET, .fd = parts->network.frames};
    if (parts->signals.for_guest >= 0)
        task.devices[task.device_count++] =
            (struct monitor_device){.role = MONITOR_SIGNALS, .fd = parts->signals.for_guest};

    task.strings_size = strings.size;
    if (task.checkpoints.start == MONITOR_BOOTS_AND_SAVES) {
        memcpy(&parts->start.trial.task, &task, sizeof task);
        buffer_append(&parts->start.trial.strings, strings.data, strings.size);
    }
    return monitor_boot(&parts->monitor, &task, strings.data, streams, error);
}
