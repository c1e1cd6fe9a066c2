"""Restarts a spine under a running ping without losing a packet, through the Python API.

python examples/drain_spine.py [embedded|bmv2]
"""

import subprocess
import sys
from pathlib import Path

from p4loom import Lab, load

SCENARIO = Path(__file__).with_name("lab.yaml")

lab = Lab.up(SCENARIO, "drain-spine", backend="bmv2" if "bmv2" in sys.argv else "embedded")
try:
    ping = lab.popen("h0", ["ping", "-q", "-i0.2", "-c30", "h2"], stdout=subprocess.PIPE, text=True)
    while not (busy := [s for s in ("p0-spine0", "p0-spine1") if lab.counters(s).packets_in]):
        if ping.poll() is not None:
            sys.exit("the ping never reached a spine")

    drained = lab.apply(load(SCENARIO, {"routing.deny": busy[:1]}))
    print(f"denying {busy[0]} took {drained.writes} writes")

    lab.restart_switch(busy[0])
    restored = lab.apply(SCENARIO)
    print(f"loaded {', '.join(restored.loaded)} and allowed it again")

    print(ping.communicate()[0])
finally:
    lab.down()
