"""The folders show who holds which authority, so includes may point only one way."""

import graphlib
import re

import pytest

from harness import ROOT

# A folder may include itself, guest/abi/, base/min_max.h, which is two macros, and
# the folders of the layers after its own.
LAYERS = [{"cli"}, {"launcher"}, {"net", "vmm"}, {"boot"}, {"devices", "image"}, {"policy"},
          {"base"}]

# These stand outside the layers. What they need of a task, they get by calling `cordon`.
OUTSIDERS = {
    "guest": set(),
    "apps": {"base"},
    "clients": {"apps", "base", "image", "policy"},
    "check": {"base", "cli", "image", "policy", "vmm"},
}

# Clients read the options that they pass on with cordon's own parser, and HTTP with its own too.
SHARED_WITH_CLIENTS = {"cli/options.h", "cli/commands.h", "net/http.h"}
# The check poses as the shell, and is a user of the library.
SHARED_WITH_CHECK = {"apps/shell/protocol.h", "clients/c/cordon.h"}

SHIPPED = sorted(set().union(*LAYERS, OUTSIDERS))
CPU_CONDITION = "#if defined(__x86_64__)"


def sources(*folders):
    return sorted(path.relative_to(ROOT) for folder in folders
                  for path in (ROOT / folder).rglob("*.[chS]"))


def includes(source):
    return re.findall(r'^\s*#\s*include "(.+/.+)"', (ROOT / source).read_text(), re.M)


def may_include(source, header):
    own, other = source.split("/")[0], header.split("/")[0]
    if ".." in header.split("/"):
        return False
    if own == other or header.startswith(("guest/abi/", "base/min_max.h")):
        return True
    if own == "clients" and header in SHARED_WITH_CLIENTS:
        return True
    if own == "check" and header in SHARED_WITH_CHECK:
        return True
    if own in OUTSIDERS:
        return other in OUTSIDERS[own]
    place = next(index for index, layer in enumerate(LAYERS) if own in layer)
    return any(other in layer for layer in LAYERS[place + 1:])


@pytest.mark.parametrize("source, header", [
    ("launcher/task/task.c", "cli/options.h"), ("net/http.c", "vmm/vm.h"),
    ("vmm/run.c", "guest/mm/page.h"), ("check/main.c", "tests/unit/unit.h"),
    ("clients/mcp/main.c", "launcher/task/task.h"), ("guest/mm/page.c", "base/io.h"),
    ("base/io.c", "base/../cli/options.h")])
def test_the_rule_refuses_an_include_that_points_the_wrong_way(source, header):
    assert not may_include(source, header)


def test_includes_point_one_way():
    assert [f"{source} includes {header}" for source in sources(*SHIPPED)
            for header in includes(source) if not may_include(str(source), header)] == []


def test_the_brokers_modules_form_no_circle():
    uses = {}
    for source in sources("net/broker"):
        module = str(source.with_suffix(""))
        headers = {header.removesuffix(".h") for header in includes(source)}
        uses.setdefault(module, set()).update(headers - {module})
    graphlib.TopologicalSorter(uses).prepare()


def test_code_for_one_cpu_is_reached_through_a_neutral_header():
    direct = []
    for source in sources(*SHIPPED):
        if "x86_64" in source.parts:
            continue
        lines = (ROOT / source).read_text().splitlines()
        for before, line in zip(["", *lines], lines):
            chosen = source.suffix == ".h" and before == CPU_CONDITION
            if re.match(r'\s*#\s*include ".*x86_64/', line) and not chosen:
                direct.append(f"{source}: {line}")
    assert direct == []


def test_nothing_shipped_links_to_tests_or_examples():
    links = [path for folder in SHIPPED for path in (ROOT / folder).rglob("*") if path.is_symlink()]
    assert [link for link in links
            if link.resolve().relative_to(ROOT).parts[0] in ("tests", "examples")] == []


def test_links_between_pages_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
