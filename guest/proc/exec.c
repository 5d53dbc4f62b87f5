/* execve. The new address space is built whole before the old is let go, so any error returns. */
#include "guest/proc/exec.h"

#include <linux/binfmts.h>
#include <linux/limits.h>

#include "guest/fs/fs.h"
#include "guest/fs/inode.h"
#include "guest/kernel/boot.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/scheduler.h"
#include "guest/kernel/syscall.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/mm/layout.h"
#include "guest/mm/user.h"
#include "guest/proc/environment.h"
#include "guest/proc/lifecycle.h"
#include "guest/proc/ptrace.h"

#define SCRIPT_DEPTH_MAX 5

/* For the arguments, and again for the environment, with room to spare for interpreters. */
#define STRINGS_MAX (KALLOC_MAX - 32 * KIB)

/* Kept free for the stack to grow into. */
#define STACK_RESERVE_MIN (128 * MIB)
#define STACK_RESERVE_MAX (64 * GIB)

long exec_read(struct file *file, void *bytes, size_t size, u64 offset)
{
    struct iter out = iter_of_kernel(bytes, size);
    return file->ops->read(file, &out, &offset);
}

static void append_string(struct text *strings, const char *string)
{
    text_append(strings, string, strlen(string) + 1);
}

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

/* Splits the rest of a "#!" line, in place, into an interpreter and at most one argument. */
static char *parse_script_line(char *line, char **argument)
{
    char *end = strchr(line, '\n') ?: line + strlen(line);
    while (end > line && is_blank(end[-1]))
        end--;
    *end = '\0';
    while (is_blank(*line))
        line++;
    for (*argument = line; **argument && !is_blank(**argument);)
        ++*argument;
    while (is_blank(**argument))
        *(*argument)++ = '\0';
    return line;
}

/* While `*file` is a script, puts its interpreter in its place and in front of the arguments. */
static int follow_scripts(struct file **file, struct invocation *invocation)
{
    for (int depth = 0; depth <= SCRIPT_DEPTH_MAX; depth++) {
        char line[BINPRM_BUF_SIZE + 1] = {0}, *argument;
        long size = exec_read(*file, line, BINPRM_BUF_SIZE, 0);
        if (size < 0 || strncmp(line, "#!", 2) != 0)
            return size < 0 ? (int)size : 0;
        const char *interpreter = parse_script_line(line + 2, &argument);
        struct file *next;
        int error = *interpreter ? fs_open_executable(AT_FDCWD, interpreter, 0, &next) : -ENOEXEC;
        if (error)
            return error;
        file_put(*file);
        *file = next;

        struct text args = {0}, old = invocation->args;
        size_t skipped = strlen(old.data) + 1;
        append_string(&args, interpreter);
        if (*argument)
            append_string(&args, argument);
        append_string(&args, depth ? old.data : invocation->path);
        text_append(&args, old.data + skipped, old.size - skipped);
        kfree(old.data);
        invocation->args = args;
    }
    return -ELOOP;
}

static int load_interpreter(struct space *space, const char *path, struct loaded_elf *interpreter)
{
    struct file *file;
    int error = fs_open_executable(AT_FDCWD, path, 0, &file);
    if (error)
        return error;
    error = elf_load(space, file, true, interpreter);
    file_put(file);
    return error == -ENOEXEC ? -ELIBBAD : error;
}

/* A tracer could make a set-id program do anything, unless it may do so anyway. */
static bool honours_set_id(void)
{
    const struct process *tracer = process_find(ptrace_tracer_of(current));
    if (tracer && !(tracer->credentials.capabilities.effective & 1UL << CAP_SYS_PTRACE))
        return false;
    return !current->process->no_new_privileges;
}

/* `program` is the ELF file: as on Linux, a script's own set-id bits count for nothing. */
static struct credentials credentials_for(const struct inode *program)
{
    struct credentials credentials = current->process->credentials;
    bool sets_user = program->mode & S_ISUID;
    bool sets_group = program->mode & S_ISGID && program->mode & S_IXGRP;

    if ((sets_user || sets_group) && honours_set_id()) {
        if (sets_user)
            credentials.user.effective = program->uid;
        if (sets_group)
            credentials.group.effective = program->gid;
        credentials.capabilities.ambient = 0;
    }

    credentials.user.saved = credentials.user.fs = credentials.user.effective;
    credentials.group.saved = credentials.group.fs = credentials.group.effective;
    capabilities_after_exec(&credentials);
    return credentials;
}

static int load(struct space *space, struct file *file, const struct invocation *invocation,
                uaddr *entry)
{
    u64 reserve = MIN(current->process->limits[RLIMIT_STACK].rlim_cur, STACK_RESERVE_MAX);
    space->layout.mmap_top =
        align_down(USER_TOP - reserve - STACK_RESERVE_MIN - SHORTCUT_REACH, PAGE_SIZE);
    struct loaded_elf program = {0}, interpreter = {0};
    int error = elf_load(space, file, false, &program);
    if (!error && program.interpreter)
        error = load_interpreter(space, program.interpreter, &interpreter);
    *entry = program.interpreter ? interpreter.entry : program.entry;
    kfree(program.interpreter);
    space->layout.program_start = program.start;
    space->layout.heap_start = space->layout.heap_end = program.end;
    return error ?: stack_build(space, invocation, &program, &interpreter);
}

/* False if another thread's exit or execve came first. */
static bool become_only_thread(void)
{
    struct process *process = current->process;
    if (!current->doomed)
        process_doom_threads(process, current);

    /* Guard: exec-awaits-threads */
    while (process->thread_count > 1 && !current->doomed)
        wait_despite_signals(&process->events);
    return !current->doomed;
}

static void leave_old_program(void)
{
    struct process *process = current->process;
    thread_leave_space();
    current->tid = process->pid;
    current->alternate_stack = (stack_t){0};
    process->peak_pages = process_peak_pages(process);
    process->exit_signal = SIGCHLD;
    signal_reset_handlers(process);
    process_timers_clear(process, true);
    fs_exec();
    space_put(process->space);
    file_put(process->executable);
    cpu_forget_program();
}

static void commit(struct space *space, struct file *file, const struct invocation *invocation,
                   uaddr entry)
{
    struct process *process = current->process;
    const char *path = invocation->path;
    if (process->space)
        leave_old_program();
    process->space = space;
    process->executable = file_get(file);
    process->has_execed = true;
    process->credentials = invocation->credentials;
    process->undumpable = credentials_are_raised(&process->credentials);
    if (process->undumpable)
        process->parent_death_signal = 0;

    const char *slash = strrchr(path, '/');
    memset(process->name, 0, sizeof process->name);
    snprintf(process->name, sizeof process->name, "%s", slash ? slash + 1 : path);
    memcpy(current->name, process->name, sizeof current->name);
    cpu_start_program(entry, space->layout.stack_start);
}

/* Takes over the reference to `file`. */
static int execute(struct file *file, struct invocation *invocation)
{
    if (!invocation->args.size)
        append_string(&invocation->args, "");
    struct space *space = space_create();
    uaddr entry = 0;
    int error = follow_scripts(&file, invocation);
    if (!error) {
        invocation->credentials = credentials_for(file->inode);
        error = load(space, file, invocation, &entry);
    }
    if (!error && !become_only_thread())
        error = -EINTR;
    if (error)
        space_put(space);
    else
        commit(space, file, invocation, entry);
    file_put(file);
    return error;
}

static void invocation_free(struct invocation *invocation)
{
    kfree(invocation->args.data);
    kfree(invocation->env.data);
}

static int string_from_user(struct text *strings, uaddr address)
{
    for (size_t done = 0; done < MAX_ARG_STRLEN && strings->size < STRINGS_MAX;) {
        char piece[1024];
        long length = copy_string_from_user(piece, address + done, sizeof piece);
        if (length == -EFAULT)
            return -EFAULT;
        text_append(strings, piece, length < 0 ? sizeof piece : (size_t)length + 1);
        if (length >= 0)
            return 0;
        done += sizeof piece;
    }
    return -E2BIG;
}

static int strings_from_user(struct text *strings, uaddr vector)
{
    for (uaddr address; vector; vector += sizeof address) {
        if (copy_from_user(&address, vector, sizeof address))
            return -EFAULT;
        int error = address ? string_from_user(strings, address) : 0;
        if (error || !address)
            return error;
    }
    return 0;
}

SYSCALL(execveat, int directory, uaddr path, uaddr args, uaddr env, int flags)
{
    char name[PATH_MAX];
    struct file *file;
    if (flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW))
        return -EINVAL;
    long length = copy_string_from_user(name, path, sizeof name);
    int error = length < 0 ? (int)length : fs_open_executable(directory, name, flags, &file);
    if (error)
        return error;

    /* The name by which a script's interpreter can find it. */
    struct text full = {0};
    if (directory != AT_FDCWD && name[0] != '/')
        text_printf(&full, "/dev/fd/%d%s", directory, length ? "/" : "");
    text_printf(&full, "%s", name);
    struct invocation invocation = {.path = full.data};
    int former_tid = current->tid;
    error = strings_from_user(&invocation.args, args) ?: strings_from_user(&invocation.env, env);
    if (error)
        file_put(file);
    else
        error = execute(file, &invocation);
    invocation_free(&invocation);
    kfree(full.data);
    if (!error)
        ptrace_on_exec(former_tid);
    return error;
}

SYSCALL(execve, uaddr path, uaddr args, uaddr env)
{
    return sys_execveat(AT_FDCWD, path, args, env, 0);
}

int exec_first_program(void)
{
    struct file *file;
    if (boot.args.size > STRINGS_MAX || boot.env.size > STRINGS_MAX)
        return -E2BIG;
    int error = fs_open_executable(AT_FDCWD, boot.program, 0, &file);
    if (error)
        return error;
    struct invocation invocation = {.path = boot.program};
    text_append(&invocation.args, boot.args.data, boot.args.size);
    environment_make(&invocation.env);
    error = execute(file, &invocation);
    invocation_free(&invocation);
    return error;
}
