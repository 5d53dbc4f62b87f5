"""Work that leans on the guest's kernel, beside the same on the host. Both get one core."""

import os
import shutil
from pathlib import Path

from bench.harness import Bench
from bench.timing import CORDON, PROGRAMS, ROOT, Command, Words

ROUNDS = 20_000  # bench/guests/bare.S makes as many
MEMORY = {"memory": "2GiB"}

C_FILES = ["/usr/bin/clang", "/usr/lib/llvm-14/lib/clang/14.0.6/include", "/usr/include"]
RUST_FILES = ["/usr/bin/cargo", "/usr/bin/rustc", "/usr/lib/rustlib/x86_64-unknown-linux-gnu"]

RUST_FUNCTION = """
pub fn count_NUMBER(text: &str) -> Vec<(String, usize)> {
    let mut counts = std::collections::BTreeMap::new();
    for word in text.split_whitespace() {
        *counts.entry(format!("{word}-NUMBER")).or_insert(0usize) += 1;
    }
    counts.into_iter().filter(|(_, count)| *count > NUMBER).collect()
}
"""


def on_one_core(*argv: str | Path) -> Words:
    return ["taskset", "-c", str(max(os.sched_getaffinity(0))), *argv]


def compare(bench: Bench, work: str, goal: float, native: Command, *guests: Command) -> None:
    group = bench.measure(work, [native, *guests], rounds=7, seconds=15)
    bench.target(work, group.ratio("cordon", "native"), "≤", goal, "× native")


def kernel(bench: Bench) -> None:
    program = PROGRAMS / "kernel"
    image = bench.image("kernel", program=program, spawn=True, limits=MEMORY)
    loops = [
        ("mappings", 50_000, "{:,} small mappings", 3),
        ("protection", ROUNDS, "`mprotect` as a JIT does, {:,} times", 6),
        ("sparse", 8_192, "{:,} first touches, 128 KiB apart", 15),
        ("pipes", ROUNDS, "{:,} round trips through pipes, between processes", 1.5),
        ("threads", 10_000, "Making {:,} threads, one after another", 1.5),
    ]

    for name, count, title, goal in loops:
        guests = [Command("cordon", on_one_core(CORDON, "run", image, "--", name, str(count)),
                          "native", prints=b"done\n")]
        if name in ("protection", "pipes"):
            bare = bench.image(name, program=program, kernel=PROGRAMS / f"bare-{name}.elf")
            guests.append(Command("a bare guest", on_one_core(CORDON, "run", bare), "native"))

        native = Command("native", on_one_core(program, name, str(count)), prints=b"done\n")
        compare(bench, title.format(count), goal, native, *guests)

    bench.note("A bare guest has no kernel. It only switches page tables or flushes a page, as any "
               "kernel must, so its time is the floor that this KVM backend sets.")


def compile_in(bench: Bench, work: str, folder: Path, script: str, files: list[str]) -> None:
    env = {"PATH": "/usr/bin"}
    image = bench.image(folder.name, program="/bin/sh", files=files, spawn=True, limits=MEMORY,
                        workdir="/project", env=env, grants={"project": {"input": "/project"}})
    script += " && echo done"
    compare(bench, work, 1.5,
            Command("native", on_one_core("sh", "-c", script), prints=b"done\n", env=env,
                    cwd=folder, after=lambda: shutil.rmtree(folder / "target", True)),
            Command("cordon", on_one_core(CORDON, "run", "--bind", f"project={folder}", image, "--",
                                          "-c", script), "native", prints=b"done\n"))


def clang(bench: Bench) -> None:
    folder = shutil.copytree(ROOT / "bench/programs", bench.tmpfs / "c")
    script = "clang -O2 -D_GNU_SOURCE -c kernel.c compute.c floor.c stream.c"
    compile_in(bench, "clang -O2, four files", folder, script, C_FILES)


def cargo(bench: Bench) -> None:
    folder = bench.tmpfs / "rust"
    (folder / "src").mkdir(parents=True)
    (folder / "Cargo.toml").write_text(
        '[package]\nname = "words"\nversion = "1.0.0"\nedition = "2021"\n')
    (folder / "src/lib.rs").write_text(
        "".join(RUST_FUNCTION.replace("NUMBER", str(n)) for n in range(bench.size(20, 3))))
    files = [*RUST_FILES, *map(str, Path("/usr/lib/x86_64-linux-gnu").glob("libstd-*.so"))]
    compile_in(bench, "cargo build --release, one crate", folder,
               "cargo build --quiet --release --offline", files)
