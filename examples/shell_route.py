"""Adds a route with the stock p4runtime-shell and reads it back. `p4loom apply` removes it again.

p4loom shell p0-leaf0 --script examples/shell_route.py
"""

import sys

import p4runtime_sh.shell as sh

sh.setup(grpc_addr=sys.argv[1], device_id=int(sys.argv[2]), verbose=False)
try:
    route = sh.TableEntry("route")(action="forward")
    route.match["destination"] = "2001:db8::/32"
    route.action["port"] = "1"
    route.insert()

    route.action["port"] = "2"
    route.modify()

    for found in route.read():
        print("2001:db8::/32 leaves by port", int.from_bytes(found.action["port"].value, "big"))
    print(len(list(sh.TableEntry("route").read())), "routes in all")
finally:
    sh.teardown()
