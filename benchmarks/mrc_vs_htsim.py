"""What a permutation of 2 MB flows costs to simulate, at 128 and 1,024 hosts, beside uet-htsim.

Both programs get the same fabric and the same connection matrix, and are timed as whole processes,
in turn. p4loom also runs every hop through the P4 program, and checks each payload and iCRC.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

FLOW_BYTES = 2_000_000
# Hosts: leaves, and hosts on each, which is also the number of spines.
FABRICS = {128: (16, 8), 1024: (32, 32)}
HTSIM_TOPOLOGY = """\
Nodes {hosts}
Tiers 2
Podsize {hosts}

Tier 0
Downlink_speed_Gbps 100
Radix_Down {width}
Radix_Up {width}
Downlink_Latency_ns 1000
Switch_Latency_ns 0

Tier 1
Downlink_speed_Gbps 100
Radix_Down {leaves}
Downlink_Latency_ns 1000
Switch_Latency_ns 0
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    memory_mb: float
    last_flow_us: float


def write_inputs(folder, hosts):
    leaves, width = FABRICS[hosts]
    partners, rng = list(range(hosts)), random.Random(0)
    while any(src == dst for src, dst in enumerate(partners)):
        rng.shuffle(partners)
    lines = [f"Nodes {hosts}", f"Connections {hosts}"]
    lines += [f"{a}->{b} id {a + 1} start 0 size {FLOW_BYTES}" for a, b in enumerate(partners)]
    (folder / "flows.cm").write_text("\n".join(lines) + "\n")
    (folder / "clos.topo").write_text(
        HTSIM_TOPOLOGY.format(hosts=hosts, leaves=leaves, width=width)
    )
    topology = {"planes": 1, "leaves": leaves, "spines": width, "hosts_per_leaf": width}
    scenario = {
        "topology": {"kind": "multiplane", **topology},
        "workload": {"kind": "htsim", "path": "flows.cm"},
    }
    (folder / "scenario.json").write_text(json.dumps(scenario))


def timed(command, folder, last_flow_us):
    with (folder / "output").open("w") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command[0]} ended with status {process.returncode}")
    finish_us = last_flow_us((folder / "output").read_text())
    return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, finish_us)


def run_p4loom(folder):
    command = [sys.executable, "-m", "p4loom", "run", "scenario.json", "--json"]
    return timed(command, folder, lambda text: json.loads(text)["completion_us"])


def run_htsim(program, folder, hosts):
    def last_flow_us(text):
        finishes = re.findall(r"finished at (\S+)", text)
        if len(finishes) != hosts:
            raise SystemExit(f"htsim finished {len(finishes)} of {hosts} flows")
        return max(map(float, finishes))

    options = "-tm flows.cm -topo clos.topo -sender_cc_only -sender_cc_algo nscc -end 1000"
    return timed([program, *options.split()], folder, last_flow_us)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--htsim", type=Path, help="uet-htsim's htsim_uec program")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    costs = {}
    for hosts in FABRICS:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_inputs(folder, hosts)
            for _ in range(options.repeats):
                costs.setdefault(("p4loom", hosts), []).append(run_p4loom(folder))
                if options.htsim:
                    cost = run_htsim(options.htsim.resolve(), folder, hosts)
                    costs.setdefault(("uet-htsim", hosts), []).append(cost)
    median = {
        key: Cost(*map(statistics.median, zip(*runs, strict=True))) for key, runs in costs.items()
    }
    print(
        "| Program | Hosts | Wall s | CPU s | Peak MB | Last flow done, us |\n" + "|---" * 6 + "|"
    )
    for (program, hosts), cost in median.items():
        print(f"| {program} | {hosts:,} | " + " | ".join(f"{value:.1f}" for value in cost) + " |")
    print()
    ratios = {"1,024 hosts over 128": ("p4loom", 128), "p4loom over uet-htsim": ("uet-htsim", 1024)}
    ours = median["p4loom", 1024]
    for name, key in ratios.items():
        if other := median.get(key):
            wall, cpu = ours.wall_s / other.wall_s, ours.cpu_s / other.cpu_s
            print(f"{name}: {wall:.2f} in wall time, {cpu:.2f} in CPU time")


if __name__ == "__main__":
    main()
