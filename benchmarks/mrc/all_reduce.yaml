# After figure 16 of the MRC paper.
description: A ring all-reduce on four racks of four hosts, to which mrc_paper.py adds loss.
topology: {kind: multiplane, planes: 1, leaves: 4, spines: 4, hosts_per_leaf: 4}
workload: {kind: all_reduce, bytes: 16000000, ring: shuffled}
