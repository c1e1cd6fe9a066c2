"""Builds the Cython modules. Everything else about the package is in pyproject.toml."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCE_ROOT = Path("control")

setup(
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
        compiler_directives={"language_level": 3, "cdivision": True},
    )
)
