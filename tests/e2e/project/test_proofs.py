"""The list of functions that need a proof. The runner's other tests are in tests/proofs/checks."""

import subprocess
import sys

from harness import ROOT

SOURCES = {
    "main.c": """
        void from_other_file(void);
        static void only_for_set_up(void) {}
        static void handler(void) {}
        static void in_table(void) {}
        static void behind_table(void) {}
        static void on_leaving(int *variable) { behind_table(); }
        void (*table[])(void) = {in_table};
        void (*registered)(void);
        void never_called(void) {}
        static void set_up(void) { only_for_set_up(); registered = handler; table[0] = table[0]; }
        void start(void) {
            __attribute__((cleanup(on_leaving))) int variable;
            set_up();
            from_other_file();
        }""",
    "other.c": """
        static void only_for_set_up(void) {}
        void from_other_file(void) { only_for_set_up(); }""",
}

LIST = """
import sys, reachable
reachable.ROOT = reachable.Path(sys.argv[1])
for file, name in sorted(reachable.Graph(sys.argv[2:]).reachable("start", {"set_up"})):
    print(file, name)
"""


def test_the_call_graph_follows_pointers_and_tells_equal_names_apart(tmp_path):
    for name, text in SOURCES.items():
        (tmp_path / name).write_text(text)

    listed = subprocess.run([sys.executable, "-c", LIST, tmp_path, *SOURCES], check=True, text=True,
                            cwd=ROOT / "tests/proofs/runner", stdout=subprocess.PIPE).stdout

    assert listed.splitlines() == [
        "main.c behind_table", "main.c handler", "main.c in_table", "main.c on_leaving",
        "main.c start", "other.c from_other_file", "other.c only_for_set_up"]


def test_the_page_names_every_proof():
    page = (ROOT / "docs/proofs.md").read_text()
    proofs = [f"{path.stem}.{line.removeprefix('void prove_').removesuffix('(void)')}"
              for path in (ROOT / "tests/proofs").glob("*/*.c") if path.parent.name != "checks"
              for line in path.read_text().splitlines() if line.startswith("void prove_")]

    assert proofs
    assert [name for name in proofs if f"`{name}`" not in page] == []
