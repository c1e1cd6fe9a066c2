# After figures 12, 13 of the MRC paper.
description: A queue pair has sixteen paths, and one of them starts to lose a fifth of its packets.
topology: {kind: multiplane, planes: 1, leaves: 2, spines: 32, hosts_per_leaf: 1}
routing: {evs: 16}
workload: {kind: flows, flows: [{src: h0, dst: h1, bytes: 10000000}]}
faults:
  - {at_us: 200, kind: loss, rate: 0.2, link: [p0-leaf0, p0-spine0]}
