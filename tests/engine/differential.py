"""Plays the same seeded rounds on the engine and on BMv2.

A round loads a program, writes random entries, sends packets and reads everything back. Its answer
is a digest of each of those steps. To record BMv2's answers again after changing a program:

    .venv/bin/python tests/engine/differential.py [PROGRAM ...]
"""

import hashlib
import json
import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import differential_cases
import differential_fabrics
from engine_programs import device_with, program
from finsy.proto import p4r
from random_entries import encoded
from switch_processes import BMV2, running

from p4loom.files import write_atomically

RECORDINGS = Path(__file__).parent / "recorded"
PRIORITY_QUEUES = 3
PACKETS_A_ROUND = 1000
# Few enough that their copies fit in BMv2's queues of 64.
PACKETS_A_BATCH = 10

# For each program: what makes its cases, and how many rounds are recorded.
CASES = {
    "fabric": (differential_fabrics.fabric, 100),
    "circuit": (differential_fabrics.circuit, 10),
    "arithmetic": (differential_cases.arithmetic, 5),
    "structures": (differential_cases.structures, 10),
    "tables": (differential_cases.tables, 10),
    "paths": (differential_cases.paths, 5),
}

# BMv2 cannot read registers or value sets.
EVERYTHING = [
    p4r.Entity(table_entry={"counter_data": {}}),
    p4r.Entity(action_profile_member={}),
    p4r.Entity(action_profile_group={}),
    p4r.Entity(counter_entry={}),
]


@dataclass
class Round:
    name: str
    updates: list
    batches: list

    def reads(self):
        """BMv2 refuses to list the members of a profile that has one-shot action sets."""
        entries, _, _, counters = EVERYTHING
        profiles = {each.entity.action_profile_member.action_profile_id for each in self.updates}
        return [entries, counters] + [
            p4r.Entity(**{form: {"action_profile_id": profile}})
            for profile in sorted(profiles - {0})
            for form in ("action_profile_member", "action_profile_group")
        ]


@dataclass
class Answer:
    """Status codes; each batch's sorted (port, frame) pairs; the entities that were read back."""

    codes: list
    outputs: list
    state: list

    def digests(self):
        def short(value):
            return hashlib.sha256(repr(value).encode()).hexdigest()[:8]

        return {
            "statuses": short(self.codes),
            "batches": " ".join(map(short, self.outputs)),
            "state": short(self.state),
        }


def make_round(name, number):
    updates, packet = CASES[name][0](program(name), random.Random(f"{name} {number}"))
    count = PACKETS_A_ROUND // PACKETS_A_BATCH
    return Round(name, updates, [[packet() for _ in range(PACKETS_A_BATCH)] for _ in range(count)])


def play_on_engine(case):
    device = device_with(case.name, priority_queues=PRIORITY_QUEUES)
    codes = [status.canonical_code for status in device.write(case.updates)]
    outputs, now_us = [], 0
    for batch in case.batches:
        found = []
        for port, frame in batch:
            found += device.switch.process(port, frame, now_us := now_us + 1000)
        outputs.append(sorted(found))
    return Answer(codes, outputs, _comparable(case.name, device.read(case.reads())))


def play_on_process(switch, case, expected):
    """`expected` only says how long to wait: a frame too many lands in the next batch."""
    switch.load(program(case.name))
    codes, outputs, patience_s = switch.write(case.updates), [], 5
    for batch, hint in zip(case.batches, expected.outputs, strict=True):
        for port, frame in batch:
            switch.send(port, frame)
        found = []
        while len(found) < len(hint) and (output := switch.receive(patience_s)):
            found.append(output)
        if len(found) < len(hint):
            patience_s = 0.05  # the round differs already
        outputs.append(sorted(found))
    while output := switch.receive(0.2):
        outputs[-1].append(output)
    return Answer(codes, outputs, _comparable(case.name, switch.read(case.reads())))


def play_on_bmv2(case, expected):
    """A new process each time, since BMv2's multicast groups outlive their pipeline."""
    with running(BMV2, "--priority-queues", str(PRIORITY_QUEUES)) as switch:
        return play_on_process(switch, case, expected)


def first_difference(case, ours, theirs):
    for update, our_code, their_code in zip(case.updates, ours.codes, theirs.codes, strict=True):
        if our_code != their_code:
            return f"status {our_code} here and {their_code} on BMv2, for\n{update}"
    for batch, here, there in zip(case.batches, ours.outputs, theirs.outputs, strict=True):
        if here != there:
            sides = {
                "sent": batch,
                "only here": {*here} - {*there},
                "only on BMv2": {*there} - {*here},
            }
            return (
                "\n".join(
                    f"{side}: port {port} {frame[:200].hex()} ({len(frame)} B)"
                    for side, frames in sides.items()
                    for port, frame in frames
                )
                or "a frame came out a different number of times"
            )
    here, there = set(ours.state), set(theirs.state)
    for side, extra in (("here", here - there), ("on BMv2", there - here)):
        if extra:
            return f"only {side}:\n{p4r.Entity.FromString(min(extra))}"
    return None


def _comparable(name, entities):
    """In one order, and without three ways in which BMv2's reads stray from the specification.

    It never sets `is_const`, it spells out a range that matches anything, and it lists a member
    once for each unit of weight.
    """
    whole_ranges = {
        (table.preamble.id, field.id): (b"\0", encoded((1 << field.bitwidth) - 1))
        for table in program(name).schema.p4info.tables
        for field in table.match_fields
    }
    for entity in entities:
        if entity.HasField("table_entry"):
            entry = entity.table_entry
            entry.is_const = False
            entry.match.sort(key=lambda field: field.field_id)
            for field in list(entry.match):
                if (field.range.low, field.range.high) == whole_ranges[
                    entry.table_id, field.field_id
                ]:
                    entry.match.remove(field)
        elif entity.HasField("action_profile_group"):
            entity.action_profile_group.members.sort(key=lambda member: member.member_id)
    return sorted({entity.SerializeToString(deterministic=True) for entity in entities})


def record(name):
    """Writes BMv2's answers, whether or not the engine agrees, and says if it does."""
    rounds, sent, differing = [], 0, 0
    for number in range(CASES[name][1]):
        case = make_round(name, number)
        ours = play_on_engine(case)
        theirs = play_on_bmv2(case, ours)
        rounds.append(theirs.digests())
        sent += sum(map(len, theirs.outputs))
        if difference := first_difference(case, ours, theirs):
            differing += 1
            print(f"{name}, round {number}: {difference}")
    version = subprocess.run([BMV2[-1], "--version"], capture_output=True, text=True).stdout.strip()
    recording = {
        "version": 1,
        "bmv2": version,
        "program_sha256": program(name).sha256,
        "rounds": rounds,
    }
    write_atomically(RECORDINGS / f"{name}.json", json.dumps(recording, indent=1) + "\n")
    print(
        f"{name}: {len(rounds) * PACKETS_A_ROUND} packets in, {sent} out, {differing} rounds differ"
    )
    return not differing


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(CASES):
        sys.exit(f"usage: differential.py [PROGRAM ...], of {', '.join(CASES)}")
    agreed = [record(name) for name in sys.argv[1:] or CASES]
    sys.exit(not all(agreed))
