"""Which controller is the primary. As in BMv2, it is the connected one with the highest id."""

from __future__ import annotations

import asyncio
from typing import Any

from finsy.proto import p4r

from p4loom.engine.runtime.status import Code, Refusal, invalid

MOST_CONTROLLERS = 16
# Packet-ins and digests beyond this many are dropped while a controller is not reading.
MOST_WAITING_MESSAGES = 16384


class Controller:
    """One stream. Its outbox ends with None, or with the `Refusal` that closes it."""

    def __init__(self) -> None:
        self.election_id = 0
        self.outbox: asyncio.Queue[p4r.StreamMessageResponse | Refusal | None] = asyncio.Queue()

    def send(self, message: p4r.StreamMessageResponse) -> None:
        """Queue a message, if there is room."""
        if self.outbox.qsize() < MOST_WAITING_MESSAGES or message.HasField("arbitration"):
            self.outbox.put_nowait(message)


class Election:
    """The controllers of one device."""

    def __init__(self, device_id: int) -> None:
        self._device_id = device_id
        self._controllers: list[Controller] = []

    @property
    def primary(self) -> Controller | None:
        """The controller that may write."""
        return max(self._controllers, key=lambda each: each.election_id, default=None)

    def check_device(self, device_id: int) -> None:
        """Refuse a request that is meant for another device."""
        if device_id != self._device_id:
            raise Refusal(Code.NOT_FOUND, f"this is device {self._device_id}, not {device_id}")

    def check_writer(
        self, request: p4r.WriteRequest | p4r.SetForwardingPipelineConfigRequest
    ) -> None:
        """Only the primary writes. While there is none, a request with no election id may."""
        self.check_device(request.device_id)
        primary = self.primary
        if primary is None and not request.HasField("election_id"):
            return
        if primary is None or primary.election_id != _number(request.election_id):
            raise Refusal(Code.PERMISSION_DENIED, "not the primary controller")

    def bid(self, controller: Controller, update: p4r.MasterArbitrationUpdate) -> None:
        """Join the election, or change one's id."""
        known = controller in self._controllers
        if known and update.device_id != self._device_id:
            raise Refusal(Code.FAILED_PRECONDITION, "a stream cannot change its device")
        self.check_device(update.device_id)
        if update.role.name or update.role.id or update.role.HasField("config"):
            raise Refusal(Code.UNIMPLEMENTED, "only the default role is supported")
        election_id = _number(update.election_id)
        others = [each for each in self._controllers if each is not controller]
        if any(each.election_id == election_id for each in others):
            raise invalid("another controller has this election id")
        if len(others) >= MOST_CONTROLLERS:
            raise Refusal(Code.RESOURCE_EXHAUSTED, "too many controllers")
        before = self.primary
        controller.election_id = election_id
        self._controllers = [*others, controller]
        self._announce([controller] if self.primary is before else self._controllers)

    def leave(self, controller: Controller) -> None:
        """Forget a stream that has ended."""
        was_primary = controller is self.primary
        self._controllers = [each for each in self._controllers if each is not controller]
        if was_primary:
            self._announce(self._controllers)

    def _announce(self, controllers: list[Controller]) -> None:
        primary = self.primary
        if primary is None:
            return
        for controller in controllers:
            message = p4r.StreamMessageResponse()
            update = message.arbitration
            update.device_id = self._device_id
            update.election_id.high, update.election_id.low = divmod(primary.election_id, 1 << 64)
            update.status.code = Code.OK if controller is primary else Code.ALREADY_EXISTS
            update.status.message = "Is primary" if controller is primary else "Is backup"
            controller.send(message)


def _number(election_id: Any) -> int:
    return int(election_id.high << 64 | election_id.low)
