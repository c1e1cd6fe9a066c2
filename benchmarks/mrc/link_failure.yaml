# After figures 9c, 9d of the MRC paper.
description: Four of the sixteen uplinks on the way fail one by one, and two more flap.
topology: {kind: multiplane, planes: 2, leaves: 2, spines: 8, hosts_per_leaf: 1}
workload: {kind: flows, flows: [{src: h0, dst: h1, bytes: 20000000}]}
faults:
  - {at_us: 100, kind: link_down, link: [p0-leaf0, p0-spine0]}
  - {at_us: 200, kind: link_down, link: [p1-leaf0, p1-spine1]}
  - {at_us: 300, kind: link_down, link: [p0-leaf0, p0-spine2]}
  - {at_us: 400, kind: link_down, link: [p1-leaf0, p1-spine3]}
  - {at_us: 500, kind: flap, period_us: 100, link: [p0-leaf0, p0-spine4]}
  - {at_us: 525, kind: flap, period_us: 100, link: [p1-leaf0, p1-spine5]}
