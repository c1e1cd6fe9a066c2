# After figures 11 and 10 of the MRC paper.
description: One queue pair over eight planes loses a spine, and later a leaf.
topology: {kind: multiplane, planes: 8, leaves: 2, spines: 8, hosts_per_leaf: 1}
workload: {kind: flows, flows: [{src: h0, dst: h1, bytes: 80000000}]}
faults:
  - {at_us: 200, kind: blackhole, switch: p0-spine0}
  - {at_us: 400, until_us: 600, kind: reboot, switch: p1-leaf1}
