"""The fabric as a graph: generators, other tools' formats, and figures about it."""
