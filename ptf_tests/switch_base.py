"""What every suite needs: a loaded switch, and ways to see what it does with a packet."""

import functools
import time

import ptf
from finsy.proto import p4r
from ptf import testutils
from ptf.base_tests import BaseTest

from p4loom.controller.counters import read_counters
from p4loom.controller.grpc_client import GrpcClient

TIMEOUT_S = 10


@functools.cache
def _client():
    """The switch that a platform started, or yours: `--test-params "grpc='HOST:PORT'"`."""
    address = ptf.config.get("p4runtime_address") or testutils.test_param_get("grpc")
    return GrpcClient("under-test", address, timeout_s=60).__enter__()


class SwitchTest(BaseTest):
    """Each test loads its own program, so no register or counter carries over."""

    def setUp(self):
        super().setUp()
        self.dataplane = ptf.dataplane_instance
        self.client = _client()

    def load(self, program, entries):
        self.program = program
        self.client.set_pipeline(program)
        self.add(entries)
        self.dataplane.flush()
        self.client.take_packets()

    def add(self, entries):
        self.client.write(self.program.updates(entries))

    def counters(self):
        return read_counters(self.client, self.program)

    def send(self, port, packet):
        testutils.send_packet(self, port, bytes(packet))

    def send_from_controller(self, port, packet):
        metadata = self.program.schema.controller_packet_metadata["packet_out"]
        values = {field.name: 0 for field in metadata.metadata} | {"egress_port": port}
        self.client.send_packet(
            p4r.PacketOut(payload=bytes(packet), metadata=metadata.encode(values))
        )

    def receive(self):
        """The next packet to leave, as (port, bytes)."""
        found = self.dataplane.poll(timeout=TIMEOUT_S)
        self.assertIsInstance(found, self.dataplane.PollSuccess, "no packet came out")
        return found.port, found.packet

    def exchange(self, port, packet):
        self.send(port, packet)
        return self.receive()

    def expect(self, port, packet, out_port, expected):
        """Byte for byte and in length, which PTF's own matching forgives under 60 B."""
        found_port, found = self.exchange(port, packet)
        self.assertEqual((found_port, found.hex(" ")), (out_port, bytes(expected).hex(" ")))

    def expect_nothing(self):
        found = self.dataplane.poll(timeout=0.02)
        self.assertIsInstance(found, self.dataplane.PollFailure, "a packet came out")

    def expect_drop(self, port, packet, reason):
        before = self.counters().drops
        self.send(port, packet)
        self.assertEqual(self.wait_for(lambda: self.counters().drops - before), {reason: 1})
        self.expect_nothing()

    def wait_for(self, look):
        """The first true value of `look()`."""
        deadline = time.monotonic() + TIMEOUT_S
        while not (found := look()):
            self.assertLess(time.monotonic(), deadline, "it never happened")
            time.sleep(0.005)
        return found
