"""The edits that test_check_mutants.py makes to a copy of the sources. Each opens one hole.

The sources mark each guard with the comment `/* Guard: NAME */`, on the line above its statement.
In Python it is `# Guard: NAME`.
The mutant of that name puts code in place of the comment, wherever in the tree it is. The usual
code is `if (0)`, which skips the statement. So a guard may be reworded or moved freely.
"""

import dataclasses
import re

from harness import ROOT

FOLDERS = "base boot cli clients devices image launcher net policy vmm".split()
SKIP = "if (0)"


@dataclasses.dataclass
class Mutant:
    attempts: str  # those of `cordon check` that must then be broken
    code: str = SKIP
    prelude: str = ""  # goes at the top of the file
    file: str = None  # for a hole that is only a prelude, and takes no guard out


def marks():
    """For each guard's name, the files that mark it, once for each mark."""
    found = {}
    for folder in FOLDERS:
        for path in *(ROOT / folder).rglob("*.c"), *(ROOT / folder).rglob("*.py"):
            for name in re.findall(r"(?:/\*|#) Guard: ([\w-]+)", path.read_text()):
                found.setdefault(name, []).append(str(path.relative_to(ROOT)))
    return found


def mutate(name):
    """The file that this mutant changes, and its new text."""
    mutant = MUTANTS[name]
    files = [mutant.file] if mutant.file else marks().get(name, [])
    assert len(files) == 1, f"the sources must mark the guard {name} once, and do so in {files}"
    source = (ROOT / files[0]).read_text()
    mark = f"# Guard: {name}" if files[0].endswith(".py") else f"/* Guard: {name} */"
    return files[0], mutant.prelude + source.replace(mark, mutant.code)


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
OPEN_KEPT_PAGE = r"""
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
static int kept;
__attribute__((constructor)) static void open_kept(void)
{
    if (strcmp(program_invocation_name, "cordon-monitor") == 0)
        ftruncate(kept = open("kept-page", O_RDWR | O_CREAT, 0600), 4096);
    else
        setenv("LD_LIBRARY_PATH", "", 1); /* a forked monitor would run no constructor */
}
"""
MAP_KEPT_PAGE = """
mmap(ram->host + ram->size - 4096, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, kept, 0);
"""

# These two check a value and then read it again, with time between for another vCPU to change it.
REREAD_LENGTH = """
if (length == 0 && table[index].flags == 0) {
    struct vring_desc checked = table[index];
    if (!add_descriptor(queue, chain, &checked))
        return false;
    for (long i = 0; i < 30000000 && table[index].len == checked.len; i++)
        continue;
    chain->readable.size = chain->pieces[0].iov_len = table[index].len;
    return true;
}"""

REREAD_SECTOR = """
if (!is_allowed(device, sector, data->size))
    return VIRTIO_BLK_S_IOERR;
volatile uint64_t *guests = (uint64_t *)chain->pieces[0].iov_base - 1;
for (long i = 0; i < 1000000 && *guests == sector; i++)
    continue;
sector = *guests;
if (0)"""

MUTANTS = {
    # Claim 1
    "range-of-ram": Mutant("host-memory"),
    "feature-list": Mutant("cpu-features later-cpu-features"),
    "descriptor-copy": Mutant("rewritten-ring", REREAD_LENGTH),
    "header-copy": Mutant("rewritten-request", REREAD_SECTOR),
    "private-verification": Mutant("rewritten-buffer"),
    "cpu-count": Mutant("extra-vcpu"),
    "one-start": Mutant("second-start"),
    "wakes-started": Mutant("stray-wake-up"),
    "msr-filter": Mutant("unlisted-features"),
    "result-backend": Mutant("hardware", 'return strcmp(name, "vmx") && strcmp(name, "svm");'),
    "no-virtual-machine": Mutant("no-kvm host-files network fresh-files", prelude=AS_PROCESS,
                                 file="cli/main.c"),

    # Claim 2
    "empty-environment": Mutant(
        "host-variables guest-memory",
        "for (char **pair = environ; *pair; pair++) words_add(&loaded->env, *pair);",
        prelude="#include <unistd.h>\n"),
    "fixed-devices": Mutant(
        "devices",
        "if (!task->device_count) "
        'bus->devices[bus->device_count++] = console_new("extra", -1, streams[2], 0);'),
    "listen-lets-nothing-out": Mutant(
        "listen listen-client",
        "if (route->grant->port && route->grant->port == endpoint->port) {"
        " static struct address_range loopback;"
        ' address_range_parse("127.0.0.1", &loopback, &(struct error){""});'
        " route->dialler.range = &loopback; return route; }"),
    "request-rules": Mutant("rules", 'return (struct decision){VERDICT_READ, .rule = "any"};'),
    "redaction": Mutant("secret", "return input;"),
    "granted-names": Mutant("listen-client", "return true;"),
    "byte-budget": Mutant("listen-budget"),
    "control-apart": Mutant("shell-library",
                            "dup2(launch->fds[CHILD_CONTROL], launch->fds[CORDON_STDERR]);"),
    "download-size": Mutant("shell-python", "max_size = SIZE_MOST"),
    "escaped-output": Mutant("shell-mcp", "buffer_append(out, bytes, size); return;"),
    "open-channels": Mutant("shell-mcp shell-serve", "if (!channel) return NO_EVENT;"),
    "one-response": Mutant("shell-serve", "head.length = HTTP_UNKNOWN_LENGTH; "
                                          "relay->body = body_begin(&head);"),
    "api-key": Mutant("serve-tokens"),
    "own-token": Mutant("serve-tokens"),
    "own-signature": Mutant("serve-tokens", "return true;"),
    "private-ports": Mutant("serve-tokens", "return true;"),
    "withheld-headers": Mutant("serve-overhear"),
    "own-machine": Mutant("serve-overhear",
                          "if (fleet->members) return vm_hold(fleet->members->vm);"),
    "no-origin": Mutant("serve-pages"),
    "cookie-domains": Mutant("serve-pages"),
    "foreign-names": Mutant("serve-pages"),
    "names-of-sandboxes": Mutant("serve-pages"),
    "own-port": Mutant("serve-reach"),

    # Claim 3
    "monitor-budget": Mutant("monitor-size", prelude="extern int padding;\n" * 8000,
                             file="vmm/confine.c"),
    "total-budget": Mutant("total-size", prelude="extern int padding;\n" * 30000,
                           file="net/broker/main.c"),

    # Claim 4
    "fixed-times": Mutant("reproducible", f"place->node->mtime.tv_sec = getpid(); {SKIP}",
                          prelude="#include <unistd.h>\n"),
    "section-digests": Mutant("changed-table changed-kernel"),
    "block-digests": Mutant("changed-root"),
    "pinned-digest": Mutant("digest"),
    "shell-only-if-named": Mutant(
        "no-shell", "if (!app_is_named(name)) app_add(&build->stage, APP_SHELL, build->error);"),

    # Claim 5
    "time-limit": Mutant("spin halt doorbells wake-ups", "time_used = 0;"),
    "memory-limit": Mutant("kernel-memory program-memory forks",
                           f"task.memory = 2 * loaded->limits.memory; {SKIP}"),
    "output-limit": Mutant("output", f"task.output_limit = UINT64_MAX; {SKIP}"),
    "scratch-limit": Mutant("scratch", f"task.scratch = GIB; {SKIP}"),
    "cpu-share": Mutant("cpu"),
    "cpu-time-limit": Mutant("cpu-time cpu-time-of-all"),
    "every-cpu-stalls": Mutant("cpu-of-all"),
    "rates": Mutant("disk-rate net-rate"),
    "crashes-fail": Mutant("triple-fault",
                           'outcome_explain(&bus->outcome, OUTCOME_EXITED, "no harm done");'),
    "chain-length": Mutant("looping-chain"),

    # Claim 6
    "private-ram": Mutant("fresh-memory", MAP_KEPT_PAGE, prelude=OPEN_KEPT_PAGE),
    "no-litter": Mutant("litter", prelude=LITTER, file="cli/main.c"),
    "death-with-parent": Mutant("kill", f"prctl(PR_SET_PDEATHSIG, 0); {SKIP}"),
    "sweep": Mutant("sweep"),

    # Claim 7
    "seccomp": Mutant("jails"),
    "limits-go-down": Mutant("raise-limit"),
    "params": Mutant("add-variable"),
    "operators-word": Mutant("self-trust", "return true;"),
    "listen-needs-binding": Mutant("self-listen", 'pair = pair ?: "web=unix:web";'),
    "source-folders": Mutant("outside-source", "return true;"),
    "known-bindings": Mutant("add-binding", "if (!grant) return true;"),
    "known-options": Mutant("unknown-option", "if (option == OPTION_COUNT) return true;"),
    "known-keys": Mutant("unknown-key", "if (!member) continue;"),
}
