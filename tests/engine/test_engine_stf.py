"""`p4loom stf`. Set P4C_TESTDATA to p4c's testdata/p4_16_samples to run p4c's own cases too."""

import os
import shutil

import pytest
from engine_programs import COMPILED, SOURCES

PACKET = "packet 1 00 20 0000 aa\n"
REPLY = "00 20 0000 00 01 00 01 01 0005 aa"


@pytest.fixture
def run(cli, tmp_path):
    def run_script(text, name="paths"):
        shutil.copy(COMPILED / f"{name}.json", tmp_path)
        (tmp_path / f"{name}.stf").write_text(text)
        return cli("stf", tmp_path)

    return run_script


@pytest.mark.parametrize("name", ["paths", "tables"])
def test_our_scripts_pass(run, name):
    finished = run((SOURCES / f"{name}.stf").read_text(), name)
    assert (finished.status, finished.out) == (0, "1 passed\n")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (f"{PACKET}expect 2 {REPLY[:-1]}b", "line 2: expected 00200000000100010100"),
        (f"{PACKET}expect 2 {REPLY} **", "line 2: expected"),
        (f"{PACKET}expect 2 {REPLY[:-2]} $", "line 2: expected"),
        (f"{PACKET}expect 3 {REPLY}", "port 3: expected 1 packets, found 0"),
        (f"{PACKET}{PACKET}expect 2 {REPLY}", "port 2: expected 1 packets, found 2"),
        ("packet 2 00 20 0000", "port 2: expected 0 packets, found 1"),
        ("packet 1 00 20 0500", "line 1: assert failed"),
        (f"{PACKET}check_counter tallies(0) packets > 0", "line 2: tallies(0) has 0 packets"),
    ],
)
def test_a_wrong_expectation_fails(run, script, message):
    finished = run(script)
    assert finished.status == 1
    assert message in finished.out


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("packet 1 0", "bytes in hexadecimal"),
        ("packet one 00", "'one' is not a number"),
        ("teleport 1", "unsupported statement 'teleport'"),
        ("add nowhere small:1 learn()", "unknown table 'nowhere'"),
        ("add by_exact tall:1 learn()", "unknown key field 'tall'"),
        ("add by_exact small:512 learn()", "512 does not fit in 9 bits"),
        ("add by_exact small:1 set_exact()", "takes (value)"),
        ("add by_exact small:1", "expected: add TABLE"),
        ("register_write store 4 1", "4 is not below 4"),
        ("mc_node_associate 1 0", "has not been created"),
    ],
)
def test_an_unsound_statement_is_named_with_its_line(run, statement, message):
    finished = run(f"packet 1 00\n{statement}", "tables")
    assert finished.status == 2
    assert "tables.stf: line 2: " in finished.out
    assert message in finished.out


def test_a_run_in_which_everything_is_skipped_fails(cli, tmp_path):
    (tmp_path / "alone.stf").write_text(PACKET)
    finished = cli("stf", tmp_path, "--json")
    assert (finished.status, finished.json["skipped"]) == (1, 1)
    assert cli("stf", tmp_path / "absent").status == 2


@pytest.mark.p4c
def test_a_source_is_compiled_when_there_is_no_json(cli):
    assert cli("stf", SOURCES / "paths.stf").out == "1 passed\n"


@pytest.mark.p4c
@pytest.mark.campaign
@pytest.mark.skipif("P4C_TESTDATA" not in os.environ, reason="P4C_TESTDATA is not set")
def test_p4cs_own_cases(cli):
    totals = cli("stf", os.environ["P4C_TESTDATA"], "--json").json
    assert (totals["failed"], totals["refused"]) == (0, 0)
    assert totals["passed"] > 150
