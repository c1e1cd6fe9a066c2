"""A controller of your own: adds a route to a switch of a running lab, lists routes, removes it.

python examples/own_controller.py SWITCH [LAB]
"""

import sys
from ipaddress import IPv6Network

import finsy as fy
from finsy.proto import p4r

from p4loom import Lab

with Lab.open(*sys.argv[2:3]) as lab, lab.client(sys.argv[1]) as switch:
    route = fy.P4TableEntry(
        "route",
        match=fy.P4TableMatch(destination=IPv6Network("2001:db8::/32")),
        action=fy.P4TableAction("forward", port=1),
    ).encode(switch.schema)

    switch.write([p4r.Update(type=p4r.Update.INSERT, entity=route)])
    for entity in switch.read([fy.P4TableEntry("route").encode(switch.schema)]):
        found = fy.P4TableEntry.decode(entity, switch.schema)
        print(IPv6Network(found["destination"]), "->", found.action_str(switch.schema))
    switch.write([p4r.Update(type=p4r.Update.DELETE, entity=route)])
