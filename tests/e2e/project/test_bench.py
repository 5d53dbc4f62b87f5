"""The benchmarks' statistics, report and guards. Nothing here asserts a speed."""

import os
import re
import subprocess
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest

from harness import BUILD, CORDON, ROOT

sys.path.append(str(ROOT))
from bench import chart, host, peers, projection, publish, report, results, timing  # noqa: E402
from bench import compare  # noqa: E402
from bench.cases import density, start  # noqa: E402
from bench.fleet import Fleet  # noqa: E402
from bench.harness import Bench, Options  # noqa: E402
from bench.results import Case, Failure, Target  # noqa: E402
from bench.timing import Command  # noqa: E402

MACHINE = {"cpu": "Some CPU", "cores": "2", "memory": "8 GiB", "linux": "6.1.0", "backend": "svm",
           "commit": "abc", "date": "2030-01-01"}


def case(**members):
    return Case(**{"machine": MACHINE, "smoke": False} | members)


def start_case(peer="bubblewrap"):
    samples = {peer: [4.0] * 99, "cordon": [float(ms) for ms in range(200, 0, -1)]}
    return case(groups=[results.summarise("Start", samples, {"cordon": peer})],
                targets=[Target("Start", 25.0, "≤", 2.2, "× bubblewrap")])


def rows(markdown):
    return [[cell.strip() for cell in line[1:-1].split(" | ")]
            for line in markdown.splitlines() if line.startswith("| ") and "---" not in line]


@pytest.fixture
def bench(tmp_path):
    return Bench(case(), Options(smoke=True), tmp_path, tmp_path)


@pytest.mark.parametrize("count, p50, p99", [(1, 1, 1), (2, 1, 2), (3, 2, 3), (99, 50, 99),
                                             (100, 50, 99), (101, 51, 100), (1000, 500, 990)])
def test_percentiles_are_by_nearest_rank(count, p50, p99):
    samples = list(range(count, 0, -1))
    assert (results.percentile(samples, 50), results.percentile(samples, 99)) == (p50, p99)


def test_a_table_gives_ratios_of_medians_and_owns_up_to_a_maximum():
    assert rows(report.figures(start_case(), set()))[1:] == [
        ["bubblewrap", "99", "4.00", "4.00 (max)", ""],
        ["cordon", "200", "100", "198", "25.0× bubblewrap"]]


@pytest.mark.parametrize("measured, relation, goal, unit, expected", [
    (2.2, "≤", 2.2, "× it", ["≤ 2.2× it", "2.20", "yes"]),
    (2.2004, "≤", 2.2, "× it", ["≤ 2.2× it", "2.2004", "**no**"]),
    (1.0, "<", 1, "× it", ["< 1× it", "1.00", "**no**"]),
    (96.99, "≥", 97, "% of it", ["≥ 97% of it", "96.99", "**no**"]),
    (5000, "≥", 5000, "tasks", ["≥ 5,000 tasks", "5,000", "yes"]),
])
def test_a_verdict_is_taken_before_rounding(measured, relation, goal, unit, expected):
    assert report.target_row(Target("Work", measured, relation, goal, unit))[1:] == expected


def test_rounds_are_shuffled_and_slow_commands_sit_some_out():
    commands, order = [Command("a", []), Command("b", []), Command("slow", [], every=10)], []
    samples = timing.sample(commands, 40, 60, lambda command: order.append(command.label) or 1.0)
    assert {label: len(ms) for label, ms in samples.items()} == {"a": 40, "b": 40, "slow": 4}
    fast = [label for label in order if label != "slow"]
    assert set(zip(fast[::2], fast[1::2])) == {("a", "b"), ("b", "a")}
    assert len(timing.sample(commands, 40, -1, lambda _: 1.0)["a"]) == timing.FEWEST_ROUNDS


# The ranks are those of the sign test's tables, for 95%.
@pytest.mark.parametrize("count, low, high", [(6, 1, 6), (8, 1, 8), (9, 2, 8), (20, 6, 15),
                                              (100, 40, 61), (1000, 469, 532)])
def test_the_interval_of_a_median(count, low, high):
    assert compare.median_interval(range(count, 0, -1)) == (low, high)


def test_pairs_come_in_both_orders_and_cancel_a_drift():
    order = []

    def run(name, cost):
        order.append(name)
        return cost * ((len(order) + 1) // 2)

    pairs = compare.take_pairs(lambda: run("base", 10), lambda: run("this", 11), -1)
    assert set(zip(order[::2], order[1::2])) == {("base", "this"), ("this", "base")}
    assert pairs.cells() == [6, "30 ms", "33 ms", "1.100", "1.100 to 1.100"]


def test_each_side_of_a_comparison_runs_its_own_build(tmp_path):
    base = tmp_path / "cordon"
    base.write_text(f'#!/bin/sh\necho "$1" >>{tmp_path}/calls\nexec {CORDON} "$@"\n')
    base.chmod(0o755)
    found = compare.compare_case("unused_cpus", base, True, -1)
    assert [row[2] for row in found] == [compare.FEWEST_PAIRS] * 2
    # Besides its half of the pairs, it runs once for the backend, and once each to warm up.
    assert (tmp_path / "calls").read_text().split().count("run") == 2 * compare.FEWEST_PAIRS + 3

    base.write_text("#!/bin/sh\nexit 1\n")
    with pytest.raises(Failure, match="one of the two builds failed"):
        compare.compare_case("unused_cpus", base, True, -1)


@pytest.mark.parametrize("script, complaint", [("echo 42; exit 3", "exited with 3"),
                                               ("echo 42; kill -9 $$", "signal 9"),
                                               ("echo 41", "did not print")])
def test_a_command_that_fails_gives_no_time(script, complaint):
    assert timing.time_ms(Command("good", ["sh"], stdin=b"echo 42", prints=b"42"), {}) > 0
    with pytest.raises(Failure, match=complaint):
        timing.time_ms(Command("bad", ["sh", "-c", script], prints=b"42"), {})


def test_a_cold_run_evicts_every_program_that_cordon_starts(bench, tmp_path):
    image, _ = start.build(bench, "empty")
    trace = tmp_path / "trace"
    for command in start.cordon_commands(bench, image):
        subprocess.run(["strace", "-f", "-e", "execve", "-o", trace, *command.argv],
                       env=bench.env | command.env, check=True)
        started = set(re.findall(r'execve\("(.*?)"', trace.read_text()))
        assert str(CORDON) in started and started <= set(map(str, command.files))


def test_cordon_answers_for_a_process_that_outlives_it(monkeypatch):
    monkeypatch.setattr(timing, "CORDON", timing.which("sh"))
    assert timing.time_ms(Command("leaves one", ["sh", "-c", "/bin/sleep 0.2 &"]), {}) >= 200


def test_results_survive_a_round_trip_and_others_are_refused(tmp_path):
    path, cases = tmp_path / "results.json", {"empty": start_case()}
    assert results.load(path) == {}
    results.save(path, cases)
    assert results.load(path) == cases
    for text, complaint in ('{"version": 1}', "has version 1"), ('{"version": 2', "damaged"):
        path.write_text(text)
        with pytest.raises(Failure, match=complaint):
            results.load(path)


def test_merged_results_say_where_each_came_from():
    text = report.provenance({"a": case(), "b": case(machine=MACHINE | {"backend": "pvm"})})
    first, second = (" ".join(paragraph.split()) for paragraph in text.split("\n\n"))
    assert first.endswith("SVM. Cases: `a`.") and second.endswith("PVM. Cases: `b`.")


def test_publishing_fills_the_real_pages_and_needs_every_case_at_full_size(tmp_path):
    (tmp_path / "docs").mkdir()
    for name in publish.PAGES:
        (tmp_path / name).write_text((ROOT / name).read_text())
    page, cases = tmp_path / publish.PAGES[0], {"empty": start_case(), "tcp": case(smoke=True)}
    before = page.read_text()
    for names in ["empty", "tcp"], ["empty", "git"]:
        with pytest.raises(Failure, match=f"CASES='{names[1]}'"):
            publish.publish(cases, names, tmp_path)
    assert page.read_text() == before

    publish.publish(cases, ["empty"], tmp_path)
    after = page.read_text()
    assert ["`empty`", "Start", "≤ 2.2× bubblewrap", "25.0", "**no**"] in rows(after)
    assert report.BLOCK.sub("", after) == report.BLOCK.sub("", before)
    assert {name for _, name, _ in report.BLOCK.findall(after)} == set(publish.blocks(cases))
    publish.publish(cases, ["empty"], tmp_path)
    assert page.read_text() == after


def test_the_chart_keeps_labels_as_text_and_puts_slower_further_right():
    svg = ElementTree.fromstring(chart.draw({"empty": start_case(peer="<a & b>")}))
    texts = [element.text for element in svg.findall("{*}text")]
    assert {"<a & b>", "4.00 ms", "100 ms", "25.00×"} <= set(texts)
    assert any("Some CPU" in text and "SVM" in text for text in texts)
    fast, slow = (float(dot.get("x")) for dot in svg.findall("{*}rect[@rx='5']"))
    assert chart.PLOT_LEFT < fast < slow < chart.PLOT_RIGHT


def test_the_projection_multiplies_what_was_measured():
    live = {"memory": 2 << 20, "processes": 2, "threads": 4.98, "files": 10.1, "signals": 1}
    limits = dict.fromkeys(projection.LIMITED_BY, 32768) | {"RLIMIT_NPROC": -1,
                                                            "fs.file-max": 20_000_000}
    found = {row[0]: row[1:] for row in rows(projection.project({
        "memory": case(costs={"small": live, projection.LIMITS: limits}),
        "parked": case(costs={"small": {"disk": 1 << 19, "resume_ms": 4}})}))}
    assert found["Live: memory"] == ["1.91 TiB"] and found["Parked: disk"] == ["488 GiB"]
    assert found["`kernel.threads-max`"] == ["5,000,000", "32,768", "yes"]
    assert found["`fs.file-max`"] == ["10,000,000", "20,000,000", "no"]
    assert found["`RLIMIT_NPROC`"][1:] == ["none", "no"]
    assert "cannot" in found["`kernel.pid_max`"][2]


def test_evicted_cache_does_not_lower_the_cost_of_a_task():
    def reading(tasks, anonymous, cache):
        memory = {"Anonymous": anonymous, "Page cache": cache, "Reclaimable slab": cache}
        counts = dict.fromkeys(["processes", "threads", "files", "signals"], 2 * tasks)
        return density.Reading(tasks, memory, counts, Counter())

    _, costs = density.cost_per_task(reading(4, 1000, 9000), reading(14, 6000, 0))
    assert (costs["memory"], costs["processes"]) == (500, 2)


def test_a_peer_of_the_users_runs_in_its_folder_with_the_work_filled_in(bench, tmp_path):
    bench.options.peers = tmp_path / "peers.toml"
    bench.options.peers.write_text("""[[peer]]
        label = "mine"
        work = "python"
        command = ["sh", "-c", 'echo "$@" >seen; exit 7', "sh", "--root={root}", "{argv}"]
        status = 7""")
    assert peers.of_the_user(bench, "empty", tmp_path, []) == []
    [command] = peers.of_the_user(bench, "python", "/a/root", ["/python", "-c", "pass"])
    timing.time_ms(command, {})
    assert (tmp_path / "seen").read_text() == "--root=/a/root /python -c pass\n"


@pytest.mark.parametrize("text, complaint", [
    ("[[peer]\n", "line 1"), ("[peer]\n", "tables"), ("[[peer]]\nlable = 'a'", "unknown key"),
    ("[[peer]]\ncommand = 'a b'", "list"), ("[[peer]]\nlabel = 'a'\ncommand = ['a']", "needs")])
def test_a_bad_file_of_peers_is_refused(tmp_path, text, complaint):
    (tmp_path / "peers.toml").write_text(text)
    with pytest.raises(Failure, match=f"peers.toml: .*{complaint}"):
        peers.read_peers(tmp_path / "peers.toml")


@pytest.mark.parametrize("gauge, reason", [("spare_memory", "memory"),
                                           ("spare_threads", "processes")])
def test_a_fleet_stops_at_the_reserve_and_leaves_nothing(bench, monkeypatch, gauge, reason):
    assert getattr(host, gauge)() > 0
    with Fleet(bench, [CORDON, "run", bench.image("add", program=BUILD / "bench/add")]) as fleet:
        monkeypatch.setattr(host, gauge, lambda: 2 - len(fleet.tasks))
        assert reason in fleet.grow(5)
        assert [fleet.answers(index) for index in range(len(fleet.tasks))] == [True, True]
        pids = fleet.processes()
        assert len(pids) > 2
        fleet.tasks[0].terminate()
        fleet.tasks[0].wait()
        assert not fleet.answers(0)
    assert not any(os.path.exists(f"/proc/{pid}") for pid in pids)
