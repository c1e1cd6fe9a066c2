ADDRESSES: dict[str, int]
CHOICE_BYTES: int
METER_BYTES: int

def slots() -> tuple[list[str], list[str]]: ...
