from typing_extensions import disjoint_base

GUARD_PAGES: str

@disjoint_base
class Region:
    @property
    def size(self) -> int: ...
    def __new__(cls, size: int) -> Region: ...
    def view(self) -> memoryview: ...
