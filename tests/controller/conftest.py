import contextlib

import pytest
from fake_switch import FakeSwitch


@pytest.fixture
def start_switch():
    """Starts P4Runtime servers on loopback, and stops them after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(FakeSwitch(**options))
