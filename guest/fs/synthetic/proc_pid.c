/* /proc/PID. A zombie has no address space, descriptors or folders. */
#include "guest/fs/context.h"
#include "guest/fs/fd.h"
#include "guest/fs/fs.h"
#include "guest/fs/synthetic/node.h"
#include "guest/fs/synthetic/proc_memory.h"
#include "guest/lib/string.h"
#include "guest/mm/oom.h"
#include "guest/mm/space.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

static int earlier(int best, int candidate, int from)
{
    return candidate >= from && (best < 0 || candidate < best) ? candidate : best;
}

int next_process(const struct subject *subject, int from)
{
    (void)subject;
    int best = -1;
    list_for_each (process, &processes, struct process, link)
        best = earlier(best, process->pid, from);
    return best;
}

static int next_thread(const struct subject *subject, int from)
{
    int best = earlier(-1, subject->process->pid, from);
    list_for_each (thread, &subject->process->threads, struct thread, sibling)
        best = earlier(best, thread->tid, from);
    return best;
}

static int next_descriptor(const struct subject *subject, int from)
{
    const struct fd_table *table = subject->process->fds;
    for (int fd = from; table && (unsigned)fd < table->size; fd++)
        if (fd_find(table, fd))
            return fd;
    return -1;
}

static struct dentry *follow_descriptor(const struct subject *subject)
{
    const struct descriptor *descriptor = fd_find(subject->process->fds, subject->fd);
    return descriptor ? descriptor->file->dentry : NULL;
}

static struct dentry *follow_exe(const struct subject *subject)
{
    return subject->process->executable ? subject->process->executable->dentry : NULL;
}

static struct dentry *follow_cwd(const struct subject *subject)
{
    return subject->process->fs ? subject->process->fs->working : NULL;
}

static struct dentry *follow_root(const struct subject *subject)
{
    return subject->process->fs ? subject->process->fs->root : NULL;
}

static void show_fdinfo(struct text *out, const struct subject *subject)
{
    const struct descriptor *descriptor = fd_find(subject->process->fds, subject->fd);
    if (!descriptor)
        return;
    const struct file *file = descriptor->file;
    text_printf(out, "pos:\t%lu\nflags:\t0%o\nmnt_id:\t%u\nino:\t%lu\n", file->position,
                file->flags | (descriptor->close_on_exec ? O_CLOEXEC : 0),
                file->inode->mount->device, file->inode->number);
}

static void put_memory(struct text *out, struct space *space, uaddr start, uaddr end)
{
    char bytes[512];
    for (size_t size = 1; start < end && size; start += size) {
        size = space_copy(space, start, bytes, MIN(end - start, sizeof bytes), false);
        text_append(out, bytes, size);
    }
}

static void show_cmdline(struct text *out, const struct subject *subject)
{
    struct space *space = subject->process->space;
    if (space)
        put_memory(out, space, space->layout.args_start, space->layout.args_end);
}

static void show_environ(struct text *out, const struct subject *subject)
{
    struct space *space = subject->process->space;
    if (space)
        put_memory(out, space, space->layout.args_end, space->layout.env_end);
}

/* It follows the pointers to the arguments and the environment, none of which is a small number. */
static void show_auxv(struct text *out, const struct subject *subject)
{
    struct space *space = subject->process->space;
    u64 pair[2];
    for (uaddr at = space ? space->layout.stack_start + sizeof(u64) : 0;
         at && space_copy(space, at, pair, sizeof pair, false) == sizeof pair;) {
        bool is_entry = out->size || (pair[0] && pair[0] < PAGE_SIZE);
        if (is_entry)
            text_append(out, pair, sizeof pair);
        if (is_entry && !pair[0])
            break;
        at += is_entry ? sizeof pair : sizeof(u64);
    }
}

static void show_children(struct text *out, const struct subject *subject)
{
    list_for_each (process, &processes, struct process, link) {
        if (process->parent == subject->process && subject->task == subject->process->pid)
            text_printf(out, "%d ", process->pid);
    }
}

static void show_comm(struct text *out, const struct subject *subject)
{
    text_printf(out, "%s\n", subject->thread ? subject->thread->name : subject->process->name);
}

static int store_comm(const struct subject *subject, const char *text)
{
    if (subject->process != current->process || !subject->thread)
        return -EINVAL;
    snprintf(subject->thread->name, THREAD_NAME_SIZE, "%s", text);
    if (subject->task == subject->process->pid)
        memcpy(subject->process->name, subject->thread->name, THREAD_NAME_SIZE);
    return 0;
}

static void show_oom_score(struct text *out, const struct subject *subject)
{
    text_printf(out, "%ld\n", oom_shown_score(subject->process));
}

static void show_oom_adjustment(struct text *out, const struct subject *subject)
{
    text_printf(out, "%d\n", subject->process->oom_adjustment);
}

/* A decimal number with an optional sign, and white space around it. */
static bool parse_oom_adjustment(const char *text, int *value)
{
    while (*text == ' ')
        text++;
    bool negative = *text == '-';
    if (*text == '-' || *text == '+')
        text++;

    const char *digits = text;
    int size = 0;
    for (; *text >= '0' && *text <= '9' && size <= OOM_ADJUSTMENT_MOST; text++)
        size = 10 * size + (*text - '0');
    if (text == digits || size > OOM_ADJUSTMENT_MOST)
        return false;

    while (*text == ' ' || *text == '\n')
        text++;
    *value = negative ? -size : size;
    return *text == '\0';
}

static int store_oom_adjustment(const struct subject *subject, const char *text)
{
    struct process *process = subject->process;
    int value;
    if (!parse_oom_adjustment(text, &value))
        return -EINVAL;

    if (capable(CAP_SYS_RESOURCE))
        process->least_oom_adjustment = value;
    if (value < process->least_oom_adjustment)
        return -EACCES;

    process->oom_adjustment = value;
    return 0;
}

static void put_limit(struct text *out, u64 value)
{
    if (value == RLIM64_INFINITY)
        text_printf(out, "%-21s", "unlimited");
    else
        text_printf(out, "%-21lu", value);
}

static void show_limits(struct text *out, const struct subject *subject)
{
    static const struct {
        char name[18], unit[10];
    } rows[RLIM_NLIMITS] = {
        {"cpu time", "seconds"},    {"file size", "bytes"},      {"data size", "bytes"},
        {"stack size", "bytes"},    {"core file size", "bytes"}, {"resident set", "bytes"},
        {"processes", "processes"}, {"open files", "files"},     {"locked memory", "bytes"},
        {"address space", "bytes"}, {"file locks", "locks"},     {"pending signals", "signals"},
        {"msgqueue size", "bytes"}, {"nice priority", ""},       {"realtime priority", ""},
        {"realtime timeout", "us"},
    };
    text_printf(out, "%-26s%-21s%-21s%-10s\n", "Limit", "Soft Limit", "Hard Limit", "Units");
    for (int i = 0; i < RLIM_NLIMITS; i++) {
        text_printf(out, "Max %-22s", rows[i].name);
        put_limit(out, subject->process->limits[i].rlim_cur);
        put_limit(out, subject->process->limits[i].rlim_max);
        text_printf(out, "%-10s\n", rows[i].unit);
    }
}

static const struct node fd_node = {NULL, S_IFLNK | 0700, .follow = follow_descriptor};
static const struct node fdinfo_node = NODE_SHOW(NULL, show_fdinfo);

/* What a process and each of its threads both have. */
/* clang-format off */
#define COMMON_NODES \
    {"auxv", S_IFREG | 0400, .show = show_auxv}, \
    NODE_TEXT("cgroup", "0::/\n"), \
    NODE_SHOW("children", show_children), \
    NODE_SHOW("cmdline", show_cmdline), \
    {"comm", S_IFREG | 0644, .show = show_comm, .store = store_comm}, \
    {"cwd", S_IFLNK | 0777, .follow = follow_cwd}, \
    {"environ", S_IFREG | 0400, .show = show_environ}, \
    {"exe", S_IFLNK | 0777, .follow = follow_exe}, \
    {"fd", S_IFDIR | 0500, .numbered = &fd_node, .next_number = next_descriptor}, \
    {"fdinfo", S_IFDIR | 0555, .numbered = &fdinfo_node, .next_number = next_descriptor}, \
    NODE_SHOW("limits", show_limits), \
    NODE_SHOW("maps", show_maps), \
    {"mem", S_IFREG | 0600, .ops = &process_memory_ops}, \
    NODE_SHOW("mountinfo", show_mountinfo), \
    NODE_SHOW("mounts", show_mounts), \
    NODE_FOLDER("net", proc_net_nodes), \
    NODE_SHOW("oom_score", show_oom_score), \
    {"oom_score_adj", S_IFREG | 0644, .show = show_oom_adjustment, .store = store_oom_adjustment}, \
    {"root", S_IFLNK | 0777, .follow = follow_root}, \
    NODE_SHOW("smaps", show_smaps), \
    NODE_SHOW("smaps_rollup", show_smaps_rollup), \
    NODE_SHOW("statm", show_statm), \
    NODE_SHOW("status", show_process_status)
/* clang-format on */

static const struct node thread_nodes[] = {
    COMMON_NODES,
    {"io", S_IFREG | 0400, .show = show_thread_io},
    NODE_SHOW("stat", show_thread_stat),
    {0},
};

static const struct node thread_node = NODE_FOLDER(NULL, thread_nodes);

static const struct node process_nodes[] = {
    COMMON_NODES,
    {"io", S_IFREG | 0400, .show = show_process_io},
    NODE_SHOW("stat", show_process_stat),
    {"task", S_IFDIR | 0555, .numbered = &thread_node, .next_number = next_thread},
    {0},
};

const struct node process_node = NODE_FOLDER(NULL, process_nodes);

int proc_folder_pid(const struct file *file)
{
    return file->inode->node == &process_node ? file->inode->task : -EBADF;
}
