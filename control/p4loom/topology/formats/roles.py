"""The words by which files and names tell hosts from switches."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import Enum
from functools import lru_cache

from p4loom.topology.formats.quantities import squashed
from p4loom.topology.graph import Topology


class Role(Enum):
    """What a node is."""

    HOST = "host"
    ACCELERATOR = "accelerator"  # a host, unless cabled to another: then a direct-connect node
    SWITCH = "switch"
    TRANSIT = "transit"  # a switch that gets no accelerator in a graph without hosts
    SCALE_UP = "scale_up"

    @property
    def is_host(self) -> bool:
        """Whether it sends and receives traffic of its own."""
        return self in (Role.HOST, Role.ACCELERATOR)


_HOSTS = "host|server|srv|client|pc|compute|worker|workstation|station|endpoint|dgx|hca|nic|ixia"
_ACCELERATORS = "gpu|tpu|npu|xpu|accelerator|chip"
# In order: a "server leaf" is a switch.
_WORDS = (
    (Role.SCALE_UP, "^scale.?up$"),
    (Role.TRANSIT, "transit"),
    (Role.SWITCH, r"switch|leaf|spine|router|sonic|fanout|\b(tor|core|agg|exit|border|bridge)\b"),
    (Role.ACCELERATOR, rf"\b({_ACCELERATORS})s?\b"),
    (Role.HOST, rf"\b({_HOSTS})s?\b|ixiachassis"),
)
_ROLE_KEYS = ("role", "function", "type", "kind", "nodetype", "devicetype", "group")
_YES, _NO = ("true", "1", "yes"), ("false", "0", "no")


@lru_cache(maxsize=4096)
def role_named(text: str) -> Role | None:
    """The role that a word such as `l3leaf` or `Server` stands for."""
    words = " ".join(re.findall(r"[a-z]+", text.lower()))
    return next((role for role, pattern in _WORDS if re.search(pattern, words)), None)


def role_of(attributes: Mapping[str, str]) -> Role | None:
    """The role that a node's attributes give: a word, or a flag such as `transit=true`."""
    values = {squashed(key): value.strip().lower() for key, value in attributes.items()}
    if values.get("transit") in _YES or values.get("accelerator") in _NO:
        return Role.TRANSIT
    if values.get("host") in _YES or values.get("ishost") in _YES:
        return Role.HOST
    return next(filter(None, (role_named(values.get(key, "")) for key in _ROLE_KEYS)), None)


def looks_like_host(name: str) -> bool:
    """True for `h1`, `client2` and `leaf1-server3`: the last word that says anything decides."""
    if re.fullmatch(r"h[-_]?\d+", name.lower()):
        return True
    roles = [role for word in re.findall(r"[a-z]+", name.lower()) if (role := role_named(word))]
    return bool(roles) and roles[-1].is_host


def role_in(topology: Topology, node: str) -> Role:
    """The role to write for a node."""
    if topology.is_host(node):
        return Role.HOST
    return Role.SCALE_UP if node in topology.scale_up else Role.SWITCH
