"""One device's neighbours, as `lldpctl -f json` and `-f json0` print them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from p4loom.topology.formats.draft import Draft, End

_CHASSIS_KEYS = {"id", "descr", "ttl", "mgmt-ip", "mgmt-iface", "capability", "name"}


def read(draft: Draft, data: Any, device: str | None = None) -> str:
    """Add a cable for each neighbour. Returns the device: `device`, its own word, or the file's."""
    if not isinstance(data, dict) or "lldp" not in data:
        raise draft.error(None, "it is not the output of `lldpctl -f json`: no key 'lldp'")
    local = _one(_one(data.get("lldp_loc_chassis", data)).get("local-chassis"))
    device = device or _chassis_name(local.get("chassis"))
    if not device:
        device = draft.file.stem
        draft.note(f"{draft.file.name} does not name its device; took it to be '{device}'")
    device = draft.add_node(device, "lldp")
    for index, (interface, neighbour) in enumerate(_interfaces(draft, _one(data["lldp"]))):
        place = f"lldp.interface[{index}]"
        peer = _chassis_name(neighbour.get("chassis"))
        if not peer:
            raise draft.error(place, f"the neighbour on {interface} has no chassis name or id")
        draft.add_cable(End(device, interface), End(peer, _port_name(neighbour)), place, {})
    return device


def _one(value: Any) -> dict[str, Any]:
    """json0 wraps every value in a list."""
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else {}


def _value(field: Any) -> str:
    return field if isinstance(field, str) else str(_one(field).get("value", ""))


def _interfaces(draft: Draft, lldp: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """`interface` is an object when there is one neighbour, and a list when there are more."""
    entries = lldp.get("interface", [])
    for index, entry in enumerate(entries if isinstance(entries, list) else [entries]):
        if isinstance(entry, dict) and isinstance(entry.get("name"), str):
            yield entry["name"], entry
        elif isinstance(entry, dict) and all(isinstance(each, dict) for each in entry.values()):
            yield from entry.items()
        else:
            cause = f"expected an interface and its neighbour, not {entry!r:.60}"
            raise draft.error(f"lldp.interface[{index}]", cause)


def _chassis_name(field: Any) -> str:
    """The system name is the only key, unless the device sent none."""
    chassis = _one(field)
    if len(chassis) == 1 and not chassis.keys() & _CHASSIS_KEYS:
        return next(iter(chassis))
    return _value(chassis.get("name")) or _value(chassis.get("id"))


def _port_name(neighbour: dict[str, Any]) -> str:
    """A Linux host gives its MAC address as the id, and the interface as the description."""
    port = _one(neighbour.get("port"))
    identifier, description = _value(port.get("id")), _value(port.get("descr"))
    kind = str(_one(port.get("id")).get("type")).strip().lower()
    is_opaque = kind == "mac" or (kind == "local" and identifier.isdecimal())
    return description if is_opaque and description and " " not in description else identifier
