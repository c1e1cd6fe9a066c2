"""`python -m p4loom`."""

from p4loom.cli.main import main

main()
