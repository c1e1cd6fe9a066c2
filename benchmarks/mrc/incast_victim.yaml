# After figure 18 of the MRC paper.
description: Seven hosts send to h15, while h7 sends to its neighbour h14 over the same links.
topology: {kind: multiplane, planes: 1, leaves: 4, spines: 4, hosts_per_leaf: 4}
workload:
  kind: flows
  flows:
    - {src: h7, dst: h14, bytes: 10000000} # the victim
    - {src: h0, dst: h15, bytes: 2000000}
    - {src: h1, dst: h15, bytes: 2000000}
    - {src: h2, dst: h15, bytes: 2000000}
    - {src: h3, dst: h15, bytes: 2000000}
    - {src: h4, dst: h15, bytes: 2000000}
    - {src: h5, dst: h15, bytes: 2000000}
    - {src: h6, dst: h15, bytes: 2000000}
