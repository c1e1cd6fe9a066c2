import json

import pytest

import p4loom
from p4loom.errors import InputError
from p4loom.routing.weights import read_weights, write_weights
from p4loom.topology.build import build_topology


def clos(spines=2):
    spec = {"kind": "multiplane", "planes": 1, "leaves": 2, "spines": spines}
    return build_topology(p4loom.load({"topology": spec}))


def test_reads_back_what_it_wrote(tmp_path):
    weights = {("p0-leaf0", "p0-spine1"): 0.25, ("p0-spine1", "p0-leaf0"): 3.0}
    write_weights(tmp_path / "w.json", clos(), weights, {"method": "a test"})
    assert read_weights(tmp_path / "w.json", clos()) == weights
    with pytest.raises(InputError, match="made for another graph"):
        read_weights(tmp_path / "w.json", clos(spines=3))


def test_version_1_keeps_opening(tmp_path):
    (tmp_path / "w.json").write_text(
        '{"version": 1, "graph": "1b71ee570540f303", "about": {}, "links": [\n'
        '{"from": "p0-leaf0", "to": "p0-spine0", "weight": 2},\n'
        '{"link": ["p0-leaf1", "p0-spine1"], "weight": 0.5}]}'
    )
    assert read_weights(tmp_path / "w.json", clos()) == {
        ("p0-leaf0", "p0-spine0"): 2,
        ("p0-leaf1", "p0-spine1"): 0.5,
        ("p0-spine1", "p0-leaf1"): 0.5,
    }


@pytest.mark.parametrize(
    ("link", "message"),
    [
        ({"link": ["p0-leaf0", "p0-spin0"], "weight": 1}, "unknown node 'p0-spin0'; did you mean"),
        ({"link": ["p0-leaf0", "p0-leaf1"], "weight": 1}, "no link joins"),
        ({"link": ["p0-leaf0", "p0-spine0"], "weight": 0}, "greater than 0"),
        ({"from": "p0-leaf0", "weight": 1}, "both `from` and `to`"),
    ],
)
def test_a_bad_entry_is_placed(tmp_path, link, message):
    (tmp_path / "w.json").write_text('{"links": [\n' + json.dumps(link) + "]}")
    with pytest.raises(InputError, match=rf"w.json: line 2, links\[0\].*{message}"):
        read_weights(tmp_path / "w.json", clos())
