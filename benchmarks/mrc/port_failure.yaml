# After figure 9a of the MRC paper.
description: One queue pair over eight planes loses four NIC ports in turn, and gets them back.
topology: {kind: multiplane, planes: 8, leaves: 2, spines: 8, hosts_per_leaf: 1}
workload: {kind: flows, flows: [{src: h0, dst: h1, bytes: 100000000}]}
faults:
  - {at_us: 200, until_us: 1000, kind: port_down, host: h1, port: 1}
  - {at_us: 400, until_us: 1000, kind: port_down, host: h1, port: 2}
  - {at_us: 600, until_us: 1000, kind: port_down, host: h1, port: 3}
  - {at_us: 800, until_us: 1000, kind: port_down, host: h1, port: 4}
