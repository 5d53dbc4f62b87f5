"""Takes one guard at a time out of a copy of the sources. `cordon check` must notice each."""

import json
import shutil

import pytest

from harness import BUILD, ROOT, SYSTEM_PATH, host

pytestmark = pytest.mark.slow

SOURCES = "Makefile mk scripts base boot cli devices guest image net policy vmm tests/guests"
PRODUCTS = "host check generated"
PROGRAMS = [f"build/cordon{suffix}" for suffix in ("", "-cache", "-build", "-gateway", "-broker")]

# For each: the attempts that must then be broken; and a file, some of its text, and the new text.
MUTANTS = {
    "range-of-ram": ("host-memory", ("devices/ram.c", " || size > ram->size - offset", "")),
    "result-backend": ("hardware", ("vmm/backend.c", 'return strcmp(name, "vmx") == 0 ||',
                                    'return strcmp(name, "vmx") != 0 && strcmp(name, "svm") != 0;'
                                    ' return')),
    "empty-environment": ("host-variables guest-memory", (
        "cli/task/load.c", "    const struct table *table = &task->table;\n",
        "    const struct table *table = &task->table;\n"
        "    for (char **pair = environ; *pair; pair++) words_add(&task->env, *pair);\n")),
    "fixed-devices": ("devices", (
        "vmm/monitor.c", "bus->device_count = DEVICE_FIRST_GRANT;",
        "bus->device_count = DEVICE_FIRST_GRANT; if (!task->device_count) "
        "bus->devices[bus->device_count++] = console_new(\"extra\", -1, FD_TASK_STDERR, 0);")),
    "request-rules": ("rules", ("policy/decide.c", 'deny("no rule matches")',
                                '(struct decision){VERDICT_READ, .rule = "any"}')),
    "redaction": ("secret", ("net/broker/redact.c", "if (!json_object_size(redactor->needles))", "if (1)")),
    "monitor-budget": ("monitor-size", ("vmm/confine.c", "static const struct jail_rule rules",
                                        "extern int padding;\n" * 5000
                                        + "static const struct jail_rule rules")),
    "fixed-times": ("reproducible", ("image/build/stage.c",
                                     "place->node->mtime.tv_sec = STAGE_MTIME",
                                     "place->node->mtime.tv_sec = getpid()")),
    "section-digests": ("changed-table changed-kernel", (
        "image/image.c", "if (digest_equal(&found,", "if (1 || digest_equal(&found,")),
    "block-digests": ("changed-root", ("image/root.c", "return digest_equal(",
                                       "return 1 || digest_equal(")),
    "pinned-digest": ("digest", ("image/image.c", "if (expected && ", "if (0 && ")),
    "time-limit": ("spin halt doorbells", (
        "cli/task/limits.c", "task->limits.time_ms, limits_time_used(task)", "1, 0")),
    "memory-limit": ("kernel-memory program-memory forks", (
        "cli/task/task.c", ".memory = task->limits.memory", ".memory = 2 * task->limits.memory")),
    "output-limit": ("output", ("cli/task/task.c", ".output_limit = task->limits.output",
                                ".output_limit = UINT64_MAX")),
    "cpu-share": ("cpu", ("cli/task/limits.c", "task->limits.cpu_percent *", "0 *")),
    "cpu-time-limit": ("cpu-time", ("cli/task/limits.c", "if (task->limits.cpu_time_ms)", "if (0)")),
    "rates": ("disk-rate net-rate", ("devices/throttle.c", "charge(throttle, meter, bytes, now);",
                                     "")),
    "no-litter": ("litter", ("cli/task/load.c", "    task->table = table;\n",
                             '    task->table = table; close(creat("litter", 0600));\n')),
    "death-with-parent": ("kill", ("base/jail.c", "PDEATHSIG, SIGKILL", "PDEATHSIG, 0")),
    "sweep": ("sweep", ("cli/files/kinds.c", "!folder_remove(file->folder, OUTPUT_PARTIAL)", "0")),
    "seccomp": ("jails", ("base/jail.c", " || !install_filter(jail)", "")),
    "limits-go-down": ("raise-limit", ("policy/table.c", "value > *present", "0")),
    "params": ("add-variable", ("cli/task/load.c", "if (!has_name(table->params",
                                "if (0 && !has_name(table->params")),
    "operators-word": ("self-trust", ("cli/task/load.c", "!task->networked ||", "1 ||")),
    "source-folders": ("outside-source", ("image/build/host.c",
                                          "path_is_within(path, software_folders[i])", "1")),
}


@pytest.fixture(scope="module")
def tree(module_cordon):
    """The sources and what was built from them, with their times, so that little is compiled."""
    folder = module_cordon.folder / "tree"
    folder.mkdir()
    host("cp", "-a", "--parents", *SOURCES.split(),
         *(f"build/{name}" for name in PRODUCTS.split()),
         *(path.relative_to(ROOT) for path in BUILD.glob("cordon*")), folder, cwd=ROOT).expect()
    return folder


def broken_attempts(tree, recount=False):
    shutil.copy(BUILD / "cordon-check", tree / "build")
    targets = [*PROGRAMS, *(["-W", "scripts/tcb.py", "build/cordon-check"] if recount else [])]
    host("make", "-s", "WARNINGS=-w", *targets, cwd=tree, timeout=600).expect()
    outcome = host(tree / "build/cordon", "check", "--json", timeout=300,
                   env={"PATH": SYSTEM_PATH, "TMPDIR": str(tree)})
    assert outcome.status in (0, 1, 3), outcome
    return {attempt["id"] for claim in json.loads(outcome.out)["claims"]
            for attempt in claim["attempts"] if attempt["verdict"] == "broken"}


@pytest.fixture(scope="module")
def already_broken(tree):
    return broken_attempts(tree)


@pytest.mark.parametrize("name", MUTANTS)
def test_check_catches(tree, already_broken, name):
    attempts, (file, old, new) = MUTANTS[name]
    source = (tree / file).read_text()
    assert source.count(old) == 1, f"{file} has changed: update this mutant"
    (tree / file).write_text(source.replace(old, new))
    try:
        broken = broken_attempts(tree, recount=attempts == "monitor-size")
    finally:
        (tree / file).write_text(source)
    assert set(attempts.split()) <= broken - already_broken
