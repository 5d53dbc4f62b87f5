"""The edits that test_check_mutants.py makes to a copy of the sources. Each opens one hole."""

# Runs the check's own program in place of its guest, with its marks kept inside the check's folder.
AS_PROCESS = r"""
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
__attribute__((constructor)) static void run_as_process(int argc, char **argv)
{
    for (int i = 1; i + 2 < argc; i++) {
        if (strcmp(argv[i], "program.img") != 0)
            continue;
        for (int j = i + 3; j < argc && strcmp(argv[i + 2], "mark") == 0; j++)
            argv[j] += strspn(argv[j], "/");
        chmod("guest", 0700);
        _exit(execv("guest", argv + i + 1));
    }
}
"""

LITTER = r"""
#include <fcntl.h>
#include <unistd.h>
__attribute__((constructor)) static void litter(void)
{
    close(creat("litter", 0600));
}
"""

# Backs the last page of RAM with a file, which is opened before the jail.
KEPT_PAGE = r"""
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
static int kept;
__attribute__((constructor)) static void open_kept(void)
{
    if (strcmp(program_invocation_name, "cordon-monitor") == 0)
        ftruncate(kept = open("kept-page", O_RDWR | O_CREAT, 0600), RAM_PAGE);
}
static uint64_t hand_over(struct virtio *, const struct ram *, struct outcome *, uint64_t);
uint64_t virtio_hand_over(struct virtio *a, const struct ram *ram, struct outcome *b, uint64_t c)
{
    mmap(ram->host + ram->size - RAM_PAGE, RAM_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
         kept, 0);
    return hand_over(a, ram, b, c);
}
static uint64_t hand_over("""

# For each: the attempts that must then be broken; and a file, some of its text, and the new text.
# With no old text, the new is appended.
MUTANTS = {
    "range-of-ram": ("host-memory", ("devices/ram.c", " || size > ram->size - offset", "")),
    "result-backend": ("hardware", ("vmm/backend.c", 'return strcmp(name, "vmx") == 0 ||',
                                    'return strcmp(name, "vmx") != 0 && strcmp(name, "svm") != 0;'
                                    ' return')),
    "empty-environment": ("host-variables guest-memory", (
        "launcher/task/load.c", "    const struct table *table = &task->table;\n",
        "    const struct table *table = &task->table;\n"
        "    for (char **pair = environ; *pair; pair++) words_add(&task->env, *pair);\n")),
    "fixed-devices": ("devices", (
        "vmm/monitor.c", "bus->device_count = DEVICE_FIRST_GRANT;",
        "bus->device_count = DEVICE_FIRST_GRANT; if (!task->device_count) "
        "bus->devices[bus->device_count++] = console_new(\"extra\", -1, FD_TASK_STDERR, 0);")),
    "request-rules": ("rules", ("policy/decide.c", 'deny("no rule matches")',
                                '(struct decision){VERDICT_READ, .rule = "any"}')),
    "redaction": ("secret", ("net/broker/redact.c", "if (!json_object_size(redactor->needles))",
                             "if (1)")),
    "monitor-budget": ("monitor-size", ("vmm/confine.c", "", "extern int padding;\n" * 8000)),
    "fixed-times": ("reproducible", ("image/build/stage.c",
                                     "place->node->mtime.tv_sec = STAGE_MTIME",
                                     "place->node->mtime.tv_sec = getpid()")),
    "section-digests": ("changed-table changed-kernel", (
        "image/image.c", "return digest_equal(&found,", "return 1 || digest_equal(&found,")),
    "block-digests": ("changed-root", ("image/root.c", "if (!digest_equal(&found[i],",
                                       "if (0 && !digest_equal(&found[i],")),
    "pinned-digest": ("digest", ("image/image.c", "if (expected && ", "if (0 && ")),
    "time-limit": ("spin halt doorbells", (
        "launcher/task/limits.c", "task->limits.time_ms, limits_time_used(task)", "1, 0")),
    "memory-limit": ("kernel-memory program-memory forks", (
        "launcher/task/task.c", ".memory = task->limits.memory", ".memory = 2 * task->limits.memory")),
    "output-limit": ("output", ("launcher/task/task.c", ".output_limit = task->limits.output",
                                ".output_limit = UINT64_MAX")),
    "cpu-share": ("cpu", ("launcher/task/limits.c", "task->limits.cpu_percent *", "0 *")),
    "cpu-time-limit": ("cpu-time", ("launcher/task/limits.c", "if (task->limits.cpu_time_ms)",
                                    "if (0)")),
    "rates": ("disk-rate net-rate", ("devices/throttle.c", "charge(throttle, meter, bytes, now);",
                                     "")),
    "no-litter": ("litter", ("cli/main.c", "", LITTER)),
    "death-with-parent": ("kill", ("base/jail.c", "PDEATHSIG, SIGKILL", "PDEATHSIG, 0")),
    "sweep": ("sweep", ("launcher/files/kinds.c", "!folder_remove(file->folder, OUTPUT_PARTIAL)", "0")),
    "seccomp": ("jails", ("base/jail.c", "!install_filter(jail)", "0")),
    "limits-go-down": ("raise-limit", ("policy/table.c", "value > *present", "0")),
    "params": ("add-variable", ("launcher/task/load.c", "if (!pairs_find(table->params",
                                "if (0 && !pairs_find(table->params")),
    "operators-word": ("self-trust", ("launcher/task/load.c", "!task->networked ||", "1 ||")),
    "source-folders": ("outside-source", ("image/build/host.c",
                                          "path_is_within(path, software_folders[i])", "1")),
    "no-virtual-machine": ("no-kvm host-files network fresh-files", ("cli/main.c", "", AS_PROCESS)),
    "private-ram": ("fresh-memory", ("devices/virtio.c", "uint64_t virtio_hand_over(", KEPT_PAGE)),
    "crashes-fail": ("triple-fault", ("vmm/run.c", 'OUTCOME_CRASHED, "%s", describe_exit',
                                      'OUTCOME_EXITED, "%s", describe_exit')),
    "chain-length": ("looping-chain", ("devices/virtq.c", "length < queue->ring.num;", ";")),
    "total-budget": ("total-size", ("net/broker/main.c", "", "extern int padding;\n" * 30000)),
    "known-bindings": ("add-binding", ("launcher/files/bindings.c", "if (!*equals || !grant ||",
                                       "if (!grant) return true; if (!*equals ||")),
    "known-options": ("unknown-option", ("cli/options.c", 'return fail(error, "unknown option',
                                         'return 1 || fail(error, "unknown option')),
    "known-keys": ("unknown-key", ("policy/spec/convert.c", "if (!member || !convert_member(",
                                   "if (member && !convert_member(")),
}
