"""`p4loom dissector`."""

from __future__ import annotations

from importlib.resources import files

import typer

app = typer.Typer()


@app.command()
def dissector() -> None:
    """Print the path of the Wireshark dissector, for `tshark -X lua_script:PATH`."""
    print(files("p4loom") / "layers" / "p4loom.lua")
