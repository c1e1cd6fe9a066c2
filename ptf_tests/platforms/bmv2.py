"""The PTF platform that tests real BMv2, in a network namespace that hides its Thrift port."""

import shutil

from switch_process import start


def platform_config_update(config):
    if not shutil.which("simple_switch_grpc"):
        raise RuntimeError("simple_switch_grpc is not on PATH")
    start(config, ["unshare", "-Urn", "simple_switch_grpc"])
