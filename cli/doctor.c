/* cordon doctor: what this host has and lacks, and what to do about it. */
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/commands.h"
#include "policy/keys.h"
#include "vmm/backend.h"

enum verdict {
    GOOD,
    WEAK, /* tasks run, with something missing */
    BAD,
};

/* Each check returns a verdict, and leaves a sentence in `finding` whatever that is. */
#define VERDICT(verdict, finding, ...) (error_set(finding, false, __VA_ARGS__), verdict)

static enum verdict explain_closed_kvm(struct error *finding)
{
    int cause = errno;
    struct stat node;
    if (stat("/dev/kvm", &node) != 0)
        return VERDICT(BAD, finding,
                       "/dev/kvm does not exist, and cordon has no fallback. Turn on "
                       "virtualization in the firmware, or nested virtualization for a cloud "
                       "instance, and load kvm_intel or kvm_amd. Start a container with "
                       "--device /dev/kvm");
    if (cause != EACCES)
        return VERDICT(BAD, finding,
                       "cannot open /dev/kvm: %s. Load kvm_intel or kvm_amd, or start the "
                       "container with --device /dev/kvm",
                       strerror(cause));

    /* Nobody should be told to join root's group. */
    if (node.st_gid == 0 || (node.st_mode & 0060) != 0060)
        return VERDICT(BAD, finding,
                       "no permission on /dev/kvm (mode %03o, group %u). Open it to the kvm group "
                       "(sudo chgrp kvm /dev/kvm; sudo chmod 660 /dev/kvm), join that group (sudo "
                       "usermod -aG kvm $USER) and log in again",
                       node.st_mode & 0777, node.st_gid);
    return VERDICT(BAD, finding,
                   "no permission on /dev/kvm. Join its group (sudo usermod -aG %u $USER) and log "
                   "in again",
                   node.st_gid);
}

static enum verdict check_kvm(struct error *finding)
{
    int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    if (kvm < 0)
        return explain_closed_kvm(finding);

    int vm = ioctl(kvm, KVM_CREATE_VM, 0);
    int cause = errno;
    close(kvm);
    if (vm < 0)
        return VERDICT(BAD, finding,
                       "/dev/kvm makes no VM: %s. Check that it is KVM's device, and stop any "
                       "other hypervisor",
                       strerror(cause));

    close(vm);
    return VERDICT(GOOD, finding, "/dev/kvm makes VMs for this user");
}

static enum verdict check_backend(struct error *finding)
{
    const char *name = backend_name();
    if (backend_is_hardware(name))
        return VERDICT(GOOD, finding, "%s: the boundary is hardware virtualization", name);

    const char *reason = "/sys/module shows neither kvm_intel nor kvm_amd";
    if (strcmp(name, "pvm") == 0)
        reason = "PVM isolates by paging and rings, not VT-x or SVM";
    return VERDICT(WEAK, finding,
                   "%s: %s, so this host does not meet the claim that the boundary is hardware. "
                   "Tasks run, unless --require-hardware is given",
                   name, reason);
}

static enum verdict check_kernel(struct error *finding)
{
    struct utsname host = {0};
    uname(&host);

    if (close_range(~0U, ~0U, 0) != 0)
        return VERDICT(BAD, finding, "Linux %s lacks close_range; use 5.10 or later", host.release);

    unsigned action = SECCOMP_RET_KILL_PROCESS;
    if (syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) != 0)
        return VERDICT(BAD, finding, "Linux %s lacks seccomp filters, which the jail needs",
                       host.release);
    return VERDICT(GOOD, finding, "Linux %s, with seccomp filters", host.release);
}

static enum verdict check_helpers(struct error *finding)
{
    static const char *const names[] = {"cordon",         "cordon-cache",  "cordon-guest.elf",
                                        "cordon-gateway", "cordon-broker", "cordon-courier",
                                        "cordon-audit"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        char *path = process_find_helper(names[i], finding);
        if (!path)
            return WEAK;
        free(path);
    }
    return VERDICT(GOOD, finding, "the builder, guest, gateway and broker are beside cordon");
}

static enum verdict check_cache(struct error *finding)
{
    int folder = cache_open_folder("images", finding);
    if (folder < 0)
        return WEAK;
    close(folder);
    return VERDICT(GOOD, finding, "the image cache is usable");
}

/* Starts `cordon --version` as a task, with both of its outputs on `output`. */
static bool start_trial(struct process *trial, int output, struct error *error)
{
    CLEANUP(free_text) char *self = process_find_helper("cordon", error);
    if (!self)
        return false;

    CLEANUP(free_text) char *folder = xstrndup(self, (size_t)(strrchr(self, '/') - self) + 1);
    const char *argv[] = {self,   "run", "--limit", "time=30s",  "--source",
                          folder, "--",  self,      "--version", NULL};
    const int fds[] = {-1, output, output};
    struct spawn spawn = {self, argv, fds, ARRAY_COUNT(fds), environ};
    return process_spawn(trial, &spawn, error);
}

/* This tries the builder, the jail and the guest at once. */
static enum verdict check_boot(struct error *finding)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return VERDICT(BAD, finding, "cannot start a trial task: %s", strerror(errno));
    CLEANUP(close_fd) int output = ends[0];

    struct process trial;
    bool started = start_trial(&trial, ends[1], finding);
    close(ends[1]);
    if (!started)
        return BAD;

    CLEANUP(buffer_free) struct buffer said = {0};
    read_to_end(output, &said, 64 * KIB);
    close_fd(&output); /* so that a trial which says more cannot wait for us */
    if (process_wait(&trial) == 0)
        return VERDICT(GOOD, finding, "a trial task ran in a microVM");

    int without_newline = (int)MAX(said.size, 1) - 1;
    return VERDICT(BAD, finding, "a trial task failed: %.*s", without_newline, said.data);
}

static enum verdict report(const char *name, enum verdict (*check)(struct error *finding))
{
    static const char *const labels[] = {[GOOD] = "ok", [WEAK] = "warning", [BAD] = "FAILED"};
    struct error finding;
    enum verdict verdict = check(&finding);

    CLEANUP(buffer_free) struct buffer text = {0};
    text_escape(&text, finding.text, strlen(finding.text));
    printf("%-8s %-8s %s.\n", labels[verdict], name, text.data);
    return verdict;
}

int command_doctor(const struct options *options)
{
    enum verdict kernel = report("kernel", check_kernel);
    enum verdict kvm = report("kvm", check_kvm);
    bool usable = kernel == GOOD && kvm == GOOD;

    if (usable) {
        enum verdict backend = report("backend", check_backend);
        if (backend != GOOD && option_is_given(options, OPTION_REQUIRE_HARDWARE))
            usable = false;
    }

    /* Without these two an image still runs, but the trial task cannot be built. */
    enum verdict helpers = report("helpers", check_helpers);
    enum verdict cache = report("cache", check_cache);
    if (usable && helpers == GOOD && cache == GOOD)
        usable = report("boot", check_boot) == GOOD;

    if (fflush(stdout) != 0 || !usable)
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
