"""Other tools' topology files. Each reader fills a `Draft`; `assembly` makes it a `Topology`."""
