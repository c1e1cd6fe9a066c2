"""`topo show`, `compare` and `export`, and the link loads behind them."""

from collections import Counter
from itertools import permutations

import pytest

from p4loom.routing import load as loads
from p4loom.routing.plan import make_plan
from p4loom.scenario.loading import load


def plan_of(topology, **routing):
    return make_plan(load({"topology": topology, "routing": routing}))


def test_show_counts_a_zcube(cli):
    shown = cli("topo", "show", "{kind: zcube, gpus: 32, gpus_per_switch: 8}", "--json").json
    expected = {"hosts": 32, "switches": 8, "links": 80, "most_ports": 12, "switch_ports": 96}
    assert shown.items() >= (expected | {"diameter": 3, "paths": [2, 2]}).items()


def test_show_prints_names_as_text_and_states_its_assumption(cli, tmp_path):
    (path := tmp_path / "[bold]x.dot").write_text("graph { a -- b }")
    finished = cli("topo", "show", path)
    assert "[bold]x" in finished.out
    assert "each node is a switch with one accelerator (h0 on a" in finished.err


def ratios(cli, *fabrics):
    compared = cli("topo", "compare", *fabrics, "--json").json
    assert not [note for note in compared["notes"] if "like for like" in note]
    return compared["fabrics"][1]["per_host_ratio"]


def test_multiplane_needs_two_thirds_of_the_optics_and_three_fifths_of_the_switches(cli):
    three_tiers = "{kind: fat_tree, k: 4, link_gbps: 400}"
    planes = (
        "{kind: multiplane, planes: 2, leaves: 8, spines: 4, hosts_per_leaf: 4, link_gbps: 200}"
    )
    found = ratios(cli, three_tiers, planes)
    assert (found["optics"], found["switches"]) == pytest.approx((2 / 3, 3 / 5))


def test_zcube_needs_a_third_fewer_switches_than_two_tiers(cli):
    found = ratios(cli, "{kind: roft, link_gbps: 400}", "{kind: zcube, bundle: 2, link_gbps: 200}")
    assert (found["switches"], found["switch_optics"]) == pytest.approx((2 / 3, 2 / 3))


def test_compare_warns_of_unequal_terms(cli):
    finished = cli("topo", "compare", "{kind: roft}", "{kind: zcube}")
    assert "the hosts differ in rate (100G, 200G)" in finished.err
    assert "Optics are 200G modules" in finished.out


def test_a_transpose_puts_seven_flows_on_one_zcube_link():
    found = loads.standard_loads(plan_of({"kind": "zcube", "gpus": 64})).busiest_link
    assert (found["shift"], found["transpose"]) == (1, 7)


def test_a_clos_blocks_by_its_oversubscription_and_by_what_is_denied():
    spec = {"kind": "fat_tree", "leaves": 4, "spines": 2, "hosts_per_leaf": 4}
    found = loads.standard_loads(plan_of(spec)).busiest_link
    assert (found["shift"], found["all_to_all"]) == (2, pytest.approx(2 * 12 / 15))
    assert loads.standard_loads(plan_of(spec, deny=["spine0"])).busiest_link["shift"] == 4


@pytest.mark.parametrize(
    ("spec", "routing"),
    [
        ({"kind": "zcube"}, {"deny": [["h3", "s2"]], "longer_paths": "always"}),
        ({"kind": "fat_tree"}, {"pin": [{"src": "h0", "dst": "h9", "via": ["core0"]}]}),
    ],
)
def test_stand_ins_give_the_load_of_all_pairs(spec, routing):
    plan = plan_of(spec, **routing)
    hosts, offered = plan.topology.hosts, Counter()
    for src, dst in permutations(hosts, 2):
        for path in plan.paths(src, dst):
            for hop in zip(path.switches[:-1], path.links[1:-1], strict=True):
                offered[hop] += path.weight * len(plan.topology.ports(src)) / (len(hosts) - 1)
    found = loads.standard_loads(plan).busiest_link["all_to_all"]
    assert found == pytest.approx(max(offered.values()), abs=1e-5)


@pytest.mark.parametrize("pattern", loads.PERMUTATIONS.values())
@pytest.mark.parametrize("count", [2, 7, 32, 64])
def test_patterns_are_permutations(pattern, count):
    assert sorted(pattern(count, 3)) == list(range(count))


def test_a_costly_pattern_is_skipped_with_a_note_unless_all_is_asked_for(cli, monkeypatch):
    monkeypatch.setattr(loads, "_MOST_HOPS", 1000)
    shown = cli("topo", "show", "{kind: zcube}", "--json").json
    assert (shown["busiest_link"]["all_to_all"], shown["busiest_link"]["shift"]) == (None, 2)
    assert "skipped all_to_all" in shown["notes"][0]
    assert not cli("topo", "show", "{kind: zcube}", "--json", "--full").json["notes"]


def test_a_fabric_in_pieces_is_counted_and_said_to_be_so(cli, tmp_path):
    (path := tmp_path / "two.dot").write_text("graph { h1 -- a; h2 -- b }")
    shown = cli("topo", "show", path, "--json").json
    assert (shown["links"], shown["diameter"], shown["paths"]) == (2, None, None)
    assert "some hosts have no path between them" in shown["notes"]


@pytest.mark.parametrize(
    ("dims", "diameter", "why"), [([200], 101, "the hop limit"), ([17, 17, 17], 25, "their size")]
)
def test_a_fabric_too_long_or_large_to_route_is_still_measured(cli, dims, diameter, why):
    shown = cli("topo", "show", f"{{kind: torus, dims: {dims}}}", "--json").json
    assert (shown["diameter_switches"], shown["paths"]) == (diameter, None)
    assert why in shown["notes"][0]


def test_export_takes_the_format_from_the_name_and_overwrites_only_when_told(cli, tmp_path):
    path = tmp_path / "plan.dot"
    assert cli("topo", "export", "{kind: zcube}", "--out", path).status == 0
    assert cli("topo", "export", "{kind: torus}", "--out", path).status == 2
    assert cli("topo", "show", path, "--json").json["links"] == 80
    assert cli("topo", "export", "{kind: torus}", "--out", path, "--force").status == 0
    assert cli("topo", "export", path, "--format", "csv").out.count("\n") == 1 + 48


def test_export_refuses_what_a_format_cannot_express(cli, tmp_path):
    finished = cli("topo", "export", "{kind: zcube}", "--out", tmp_path / "topology.json")
    assert (finished.status, list(tmp_path.iterdir())) == (2, [])
    assert "gives a host one" in finished.err
