"""Builds the Cython modules and packs the ready scenarios. The rest is in pyproject.toml."""

import shutil
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_py import build_py

SOURCE_ROOT = Path("control")


class BuildWithReadyScenarios(build_py):
    """topologies/ is their one home. An editable install reads them there; a wheel gets a copy."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            packed = Path(self.build_lib, "p4loom", "ready_scenarios")
            shutil.rmtree(packed, ignore_errors=True)  # an earlier build's
            shutil.copytree("topologies", packed)


setup(
    cmdclass={"build_py": BuildWithReadyScenarios},
    options={"build_ext": {"parallel": True}},
    ext_modules=cythonize(
        [
            Extension(
                ".".join(path.relative_to(SOURCE_ROOT).with_suffix("").parts),
                [str(path)],
                extra_compile_args=["-O2", "-g0"],
            )
            for path in sorted(SOURCE_ROOT.rglob("*.pyx"))
        ],
        build_dir="build/cython",
        include_path=[str(SOURCE_ROOT)],
        compiler_directives={
            "language_level": 3,
            "cdivision": True,
            # Nothing pickles these classes, and stubtest would want what both add in the stubs.
            "auto_pickle": False,
            "autotestdict": False,
        },
    ),
)
