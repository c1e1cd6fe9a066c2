from typing_extensions import disjoint_base

from p4loom.host.sender import Sender

@disjoint_base
class MrcSender(Sender): ...
