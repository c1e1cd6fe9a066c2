description: Two leaves, two spines and four hosts, small enough for a lab on any laptop.
topology: {kind: multiplane, planes: 1, leaves: 2, spines: 2, hosts_per_leaf: 2}
routing:
  mode: srv6
  deny: []   # try [p0-spine1], then `p4loom apply examples/lab.yaml --dry-run`
workload:
  kind: flows
  flows: [{src: h0, dst: h2, bytes: 4000000}]
