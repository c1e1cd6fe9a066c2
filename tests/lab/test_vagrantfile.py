"""What can be checked without a hypervisor."""

import os
import re
import shutil
import subprocess
import textwrap

import pytest


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not on PATH")
def test_the_provisioning_scripts_pass_shellcheck(root):
    scripts = re.findall(
        r"<<~'SHELL'\n(.*?)^SHELL$", (root / "Vagrantfile").read_text(), re.S | re.M
    )
    assert len(scripts) == 2
    for script in scripts:
        subprocess.run(["shellcheck", "-"], input=textwrap.dedent(script), text=True, check=True)


@pytest.mark.campaign
@pytest.mark.skipif(not shutil.which("vagrant"), reason="vagrant is not on PATH")
def test_vagrant_accepts_the_file(root, tmp_path):
    private = {"VAGRANT_HOME": str(tmp_path), "VAGRANT_DOTFILE_PATH": str(tmp_path / "state")}
    environment = {**os.environ, **private, "VAGRANT_CHECKPOINT_DISABLE": "1"}
    subprocess.run(
        ["vagrant", "validate", "--ignore-provider"], cwd=root, env=environment, check=True
    )
