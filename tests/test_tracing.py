import p4loom

CLOS = {"kind": "multiplane", "planes": 1, "leaves": 2, "spines": 1, "hosts_per_leaf": 4}


def test_each_hop_shows_addresses_tables_and_ports():
    found = p4loom.trace({"topology": CLOS}, "h0", "h5")
    assert found.delivered
    assert [
        (h.switch, h.in_port, h.out_port, h.address_before, h.address_after) for h in found.hops
    ] == [
        ("p0-leaf0", 1, 5, "fcbb:bb00:1:3:2:f002::", "fcbb:bb00:3:2:f002::"),
        ("p0-spine0", 1, 2, "fcbb:bb00:3:2:f002::", "fcbb:bb00:2:f002::"),
        ("p0-leaf1", 5, 2, "fcbb:bb00:2:f002::", "fcbb:bb00:f002::"),
    ]
    hits = [(hit.table, hit.action) for hit in found.hops[0].hits]
    assert hits[1:] == [("node_sid", "micro_node"), ("route", "forward"), ("port", "enqueue")]


def test_a_long_path_crosses_into_the_srh():
    found = p4loom.trace({"topology": {"kind": "torus", "dims": [30]}}, "h0", "h14")
    assert (found.delivered, len(found.hops)) == (True, 15)


def test_drops_and_faults_are_explained():
    found = p4loom.trace({"topology": CLOS}, "h0", "h5", hop_limit=2)
    assert (found.fate, found.hops[-1].events) == ("dropped at p0-spine0", ["dropped: hop limit"])
    faults = [{"kind": "link_down", "link": ["p0-spine0", "p0-leaf1"], "at_us": 5000}]
    fates = [
        p4loom.trace({"topology": CLOS, "faults": faults}, "h0", "h5", at_us=at_us).fate
        for at_us in (4999, 5000)
    ]
    assert fates[0].startswith("arrived at h5")
    assert fates[1] == "lost: the link from p0-spine0 to p0-leaf1 is down"


def test_a_packet_meets_the_workloads_queues():
    flows = [{"src": f"h{i}", "dst": "h3", "bytes": 10**6} for i in range(3)]
    scenario = {"topology": CLOS, "workload": {"kind": "flows", "flows": flows}}
    hops = [
        p4loom.trace(scenario, "h0", "h3", at_us=tenth / 10).hops[0] for tenth in range(64, 80, 2)
    ]
    hop = next(hop for hop in hops if hop.size_bytes == 128)
    assert hop.events[0].startswith("trimmed: the queue would pass")
    assert hop.queued_bytes > 40_000


def test_the_command(cli):
    done = cli("trace", "multiplane", "h0", "h9")
    assert (done.status, done.out.count("micro_node()")) == (0, 3)
    assert cli("trace", "multiplane", "h0", "h9", "--hop-limit", 1, "--json").status == 1
    assert "unknown host 'h99'" in cli("trace", "multiplane", "h0", "h99").err
