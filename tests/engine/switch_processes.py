"""A switch process, ours or BMv2's, reached over Unix sockets."""

import contextlib
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import grpc
import pynng
from finsy.proto import p4r, p4r_grpc, rpc_status

EMBEDDED = [sys.executable, "-m", "p4loom", "switch"]
# The namespace keeps BMv2's Thrift port off the machine's network.
BMV2 = ["unshare", "-Urn", "simple_switch_grpc"]
PATIENCE_S = 30

_HEADER = struct.Struct("<iii")
_INTO_SWITCH = 3
_OPTIONS = [("grpc.max_metadata_size", 1 << 22), ("grpc.max_receive_message_length", 1 << 28)]


class SwitchProcess:
    """Its methods write without an election id, which works while no controller is connected."""

    def __init__(self, process, stub, packets):
        self.process, self.stub, self._packets = process, stub, packets

    def load(self, program, action="VERIFY_AND_COMMIT", cookie=0):
        request = p4r.SetForwardingPipelineConfigRequest(action=action)
        request.config.p4info.CopyFrom(program.schema.p4info)
        request.config.p4_device_config = program.bmv2_json
        request.config.cookie.cookie = cookie
        self.stub.SetForwardingPipelineConfig(request, timeout=PATIENCE_S)

    def write(self, updates):
        """The canonical code of each update."""
        codes = []
        for start in range(0, len(updates), 200):
            batch = updates[start : start + 200]
            try:
                self.stub.Write(p4r.WriteRequest(updates=batch), timeout=PATIENCE_S)
                codes += [0] * len(batch)
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.UNKNOWN:
                    raise
                status = dict(error.trailing_metadata())["grpc-status-details-bin"]
                details = rpc_status.Status.FromString(status).details
                codes += [p4r.Error.FromString(each.value).canonical_code for each in details]
        return codes

    def read(self, entities):
        responses = self.stub.Read(p4r.ReadRequest(entities=entities), timeout=PATIENCE_S)
        return [entity for response in responses for entity in response.entities]

    def send(self, port, frame):
        self._packets.send(_HEADER.pack(_INTO_SWITCH, port, len(frame)) + frame)

    def receive(self, timeout_s=PATIENCE_S):
        """The next (port, frame) to leave, or None."""
        self._packets.recv_timeout = int(timeout_s * 1000)
        try:
            message = self._packets.recv()
        except pynng.Timeout:
            return None
        return _HEADER.unpack_from(message)[1], message[_HEADER.size :]


@contextlib.contextmanager
def running(command, *target_flags, program=("--no-p4",)):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        flags = [*program, "--packet-in", "ipc://packets", "--notifications-addr", "ipc://notes"]
        flags += ["--", "--grpc-server-addr", "unix:grpc", *target_flags]
        process = subprocess.Popen([*command, *flags], cwd=folder, stdout=subprocess.DEVNULL)
        stack.callback(process.wait)
        stack.callback(process.kill)
        deadline = time.monotonic() + PATIENCE_S
        while not all(Path(folder, name).exists() for name in ("grpc", "packets")):
            assert process.poll() is None and time.monotonic() < deadline, "it did not start"
            time.sleep(0.02)
        channel = stack.enter_context(grpc.insecure_channel(f"unix:{folder}/grpc", _OPTIONS))
        stub = p4r_grpc.P4RuntimeStub(channel)
        stub.Capabilities(p4r.CapabilitiesRequest(), wait_for_ready=True, timeout=PATIENCE_S)
        packets = stack.enter_context(pynng.Pair0(recv_buffer_size=8192))
        packets.dial(f"ipc://{folder}/packets", block=True)
        yield SwitchProcess(process, stub, packets)
