"""Sweep files and options, and the points that they make. Nothing runs here."""

import shutil
from pathlib import Path

import pytest

from p4loom.sweep.grid import points_of
from p4loom.sweep.spec import Sweep, parse_vary, read_sweep

EVERYTHING = """
version: 1
scenarios: [pair.yaml, incast]
set: {workload.bytes: 5}
vary:
  stack:
    mrc: {}
    roce: {transport.kind: roce, routing.mode: ecmp}
  trimming.enabled: [true, false]
seeds: 1,4-5
"""


def ids(folder=".", **keys):
    return [point.id for point in points_of(Sweep(scenarios=["pair.yaml"], **keys), Path(folder))]


def test_a_file_makes_every_combination():
    Path("all.yaml").write_text(EVERYTHING)
    points = points_of(read_sweep(Path("all.yaml")), Path())
    assert len({point.id for point in points}) == 2 * 2 * 2 * 3
    assert [point.scenario["seed"] for point in points[:4]] == [1, 4, 5, 1]
    last = points[-1]
    assert last.labels == {"scenario": "incast", "stack": "roce", "trimming.enabled": "false"}
    assert (last.scenario["transport"]["kind"], last.scenario["routing"]["mode"]) == (
        "roce",
        "ecmp",
    )
    assert (last.scenario["workload"]["bytes"], last.scenario["trimming"]["enabled"]) == (5, False)


def test_the_ready_sweep_sets_zcube_against_roft(root):
    points = points_of(read_sweep(root / "topologies/zcube-vs-roft.yaml"), root / "topologies")
    assert {point.scenario["topology"]["kind"] for point in points} == {"zcube", "roft"}


def test_values_on_the_command_line_are_yaml():
    words = ["topology.dims=[4,4],[8]", "routing.mode=srv6, ecmp", "workload.load=0.5"]
    assert list(parse_vary(words).values()) == [[[4, 4], [8]], ["srv6", "ecmp"], [0.5]]


def test_a_point_is_known_by_what_it_runs_and_not_by_where_it_is(tmp_path):
    first = ids()
    shutil.copytree(tmp_path, moved := tmp_path.with_name(f"{tmp_path.name}-moved"))
    assert ids(moved) == ids(seeds=[0]) == ids(set={"workload.bytes": 10000}) == first
    assert first not in (ids(seeds=[1]), ids(set={"workload.bytes": 10001}))
    Path("pair.dot").write_text("graph { a -- b -- c }")
    assert ids() != first


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vary routing.mod=ecmp,srv6", "unknown key 'mod'; did you mean 'mode'?"),
        ("--vary routing.mode=ecmp,srv7", "not 'srv7' (at routing.mode=srv7)"),
        ("--vary routing.mode", "--vary routing.mode: expected KEY=A,B"),
        ("--vary a=1 --vary a=2", "once for each key"),
        ("--vary workload.bytes=1,000,000", "0 is listed twice"),
        ("--vary seed=1,2", "list the seeds under `seeds`"),
        ("--seeds 10", "write 0-9 for 10 seeds, or 10-10 for that one seed"),
        ("--seeds 9-0", "not '9-0'"),
        ("--seeds 0-99999999999999999999", "expected up to 100,000 seeds"),
        ("--seeds 0-60000 --vary routing.evs=1,2", "the sweep has 120,002 points"),
        ("missing.yaml", "missing.yaml: cannot read it"),
        ("zcube-vs-roft", "give it alone"),
        ("--jobs 2 --dask inproc://none", "does not go with Dask"),
    ],
)
def test_a_mistake_stops_it_before_anything_is_written(cli, options, message):
    finished = cli("sweep", "pair.yaml", *options.split())
    assert finished.status == 2 and message in finished.err
    assert not Path("pair-sweep").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scenarios: [pair.yaml]\nversion: 2", "line 2, version: expected 1, not 2"),
        ("scenarios: [pair.yaml]\nvary: {routing.evs: 4}", "line 2, vary.routing.evs: expected a"),
        ("scenarios: [pair.yaml]\nvary: {routing: {evs: [4]}}", "line 2, vary.routing: expected a"),
        ("vary: {routing.evs: [4]}", "the key 'scenarios' is required"),
    ],
)
def test_a_bad_file_is_placed_by_line(cli, text, message):
    Path("bad.yaml").write_text(text)
    finished = cli("sweep", "bad.yaml")
    assert finished.status == 2 and f"bad.yaml: {message}" in finished.err
