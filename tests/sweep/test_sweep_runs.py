"""Sweeps on this machine: the table, failures, resuming, and Ctrl-C."""

import csv
import signal
from pathlib import Path

import psutil
import pytest

import p4loom
from p4loom.sweep.comparison import sweep_html
from p4loom.sweep.summary import comparison_table
from p4loom.sweep.table import Row, SweepResult
from p4loom.sweep.worker import Worker
from waiting import wait_for

ENDLESS_BYTES = 10**12
MIXED = """
scenarios: [pair.yaml]
vary:
  case:
    fine: {}
    cut: {faults: [{kind: link_down, link: [a, b]}]}
    misnamed: {faults: [{kind: blackhole, switch: z}]}
    detours: {routing.longer_paths: always}
  routing.mode: [srv6, ecmp]
metrics: [completion_us]
"""


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("p4loom.sweep.comparison.sweep_html", lambda result: "a page")


def saved(folder="out"):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).glob("points/*.json")}


def test_points_that_fail_are_kept_apart_and_cost_no_other(cli):
    Path("mixed.yaml").write_text(MIXED)
    finished = cli("sweep", "mixed.yaml", "--jobs", 2)
    table = list(csv.DictReader(Path("mixed-sweep/table.csv").read_text().splitlines()))
    assert finished.status == 1 and "error: 5 of 8 points did not pass" in finished.err
    assert " ".join(row["status"] for row in table) == (
        "passed passed failed failed error error passed error"
    )
    assert (
        "case=detours, routing.mode=ecmp, seed 0: pair.yaml: routing: longer_paths" in finished.err
    )
    assert "'z'" in Path("mixed-sweep", table[4]["file"]).read_text()
    alone = p4loom.run(p4loom.load("pair.yaml", {"routing.mode": "ecmp"}))
    assert p4loom.read_result(Path("mixed-sweep", table[1]["file"])) == alone
    assert float(table[1]["completion_us"]) == alone.completion_us
    assert "cut srv6 0/1 -" in " ".join(finished.out.split())
    assert "Did not pass" in Path("mixed-sweep/report.html").read_text(encoding="utf-8")


def test_a_folder_is_resumed_and_extended_but_not_overwritten(cli, no_plots):
    def sweep(seeds, *options):
        return cli("sweep", "pair.yaml", "--seeds", seeds, "--out", "out", "--jobs", 1, *options)

    sweep("0-1")
    first = saved()
    damaged = min(first)
    Path("out/points", damaged).write_text("{")
    del first[damaged]
    extended = sweep("0-2", "--json").json
    assert (extended["resumed"], [row["seed"] for row in extended["points"]]) == (1, [0, 1, 2])
    assert first.items() < saved().items() and len(saved()) == 3
    before = saved()
    refused = sweep("0-0")
    assert refused.status == 2 and "--force" in refused.err
    assert saved() == before and Path("out/table.csv").exists()
    Path("out/points/mine.json").write_text("{}")
    assert sweep("0-0", "--force", "--json").json["resumed"] == 0
    assert len(saved()) == 2 and "mine.json" in saved()


def test_a_folder_of_other_things_is_refused(cli):
    finished = cli("sweep", "pair.yaml", "--out", ".")
    assert finished.status == 2 and "already exists" in finished.err


def test_ctrl_c_ends_the_workers_and_keeps_what_finished(start, no_plots):
    vary = f"--vary=workload.bytes=1000,{ENDLESS_BYTES}"
    process = start("p4loom", "sweep", "pair.yaml", vary, "--out=out", "--jobs=1")
    wait_for(saved)
    [worker] = process.children()
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=30)
    assert process.returncode == 130 and "to resume" in err and "Traceback" not in err
    assert not worker.is_running()
    assert len([path for path in Path("out").rglob("*") if path.is_file()]) == 2
    resumed = p4loom.run_sweep("pair.yaml", vary={"workload.bytes": [1000]}, folder="out")
    assert resumed.resumed == 1 and not resumed.unsuccessful


@pytest.mark.campaign
def test_no_worker_outlives_a_sweep_that_is_killed(start):
    vary = f"--vary=workload.bytes=1000,{ENDLESS_BYTES}"
    process = start("p4loom", "sweep", "pair.yaml", vary, "--out=out", "--jobs=1")
    wait_for(saved)
    [worker] = process.children()
    busy_s = worker.cpu_times().user + 0.3
    wait_for(lambda: worker.cpu_times().user > busy_s)
    process.kill()
    process.communicate(timeout=30)  # the worker holds standard error open while it lives


def test_a_process_that_dies_loses_only_its_point(monkeypatch):
    before, send = set(psutil.Process().children()), Worker.send

    def send_and_kill_if_endless(worker, scenario):
        send(worker, scenario)
        if scenario["workload"]["bytes"] == ENDLESS_BYTES:
            [process] = set(psutil.Process().children()) - before
            process.kill()

    monkeypatch.setattr(Worker, "send", send_and_kill_if_endless)
    result = p4loom.run_sweep("pair.yaml", vary={"workload.bytes": [ENDLESS_BYTES, 2000]}, jobs=1)
    assert [row.status for row in result.rows] == ["error", "passed"]
    assert "ended with signal 9" in result.rows[0].message


def test_means_and_plots_leave_out_the_points_that_failed():
    rows = [
        Row({"scenario": name, "load": load}, seed, status, {"time_us": time_us * load})
        for name in ("<b>", "plain")
        for load in (1, 100)
        for seed, (status, time_us) in enumerate([("passed", 1), ("passed", 2), ("failed", 90)])
    ]
    result = SweepResult("", rows)
    header, lines = comparison_table(result)
    assert header == ["scenario", "load", "passed", "time (µs)"]
    assert lines[:2] == [["<b>", "1", "2/3", "1.5"], ["<b>", "100", "2/3", "150"]]
    page = sweep_html(result)
    assert ">200</text>" in page and ">8,000</text>" not in page  # the axis fits those that passed
    assert "&lt;b&gt;" in page and "<b>" not in page
