/* The processes that a cordon has started, as /proc shows them. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "check/lab.h"

static void read_proc(pid_t pid, const char *name, struct buffer *out)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    buffer_append_text(out, "");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        read_to_end(fd, out, MIB);
        close(fd);
    }
}

long long family_status(pid_t pid, const char *field, int base)
{
    SCOPED_BUFFER status = {0};
    char label[64];
    read_proc(pid, "status", &status);
    snprintf(label, sizeof label, "\n%s:", field);
    const char *line = strstr(status.data, label);
    return line ? strtoll(line + strlen(label), NULL, base) : -1;
}

static void add_if_child(struct family *family, pid_t pid, pid_t parent)
{
    if (family_status(pid, "PPid", 10) != parent)
        return;
    int pidfd = pidfd_open(pid, 0);
    if (pidfd < 0)
        return;
    /* Asked again, in case the number went to a stranger before the descriptor pinned it. */
    if (family_status(pid, "PPid", 10) != parent) {
        close(pidfd);
        return;
    }
    struct relative *member = &family->members[family->count++];
    *member = (struct relative){.pid = pid, .pidfd = pidfd};
    SCOPED_BUFFER command = {0};
    read_proc(pid, "cmdline", &command);
    snprintf(member->name, sizeof member->name, "%s", basename(command.data));
}

void family_find(struct family *family, const struct run *run)
{
    family->count = 0;
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    for (struct dirent *entry;
         family->count < ARRAY_COUNT(family->members) && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            add_if_child(family, pid, run->pid);
    }
    closedir(processes);
}

void family_release(struct family *family)
{
    for (size_t i = 0; i < family->count; i++) {
        int pidfd = family->members[i].pidfd;
        pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
        waitid(P_PIDFD, (id_t)pidfd, &(siginfo_t){0}, WEXITED);
        close(pidfd);
    }
}
