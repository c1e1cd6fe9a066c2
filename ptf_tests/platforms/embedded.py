"""The PTF platform that tests `p4loom switch`."""

import sys

from switch_process import start


def platform_config_update(config):
    start(config, [sys.executable, "-m", "p4loom", "switch"])
