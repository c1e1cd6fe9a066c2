"""All-reduces of real data in the packet engine, set beside the alpha-beta model.

Prints a Markdown table. Exits 1 if a sum is wrong, or a time is over 10% from the model.
"""

import sys
import time

import p4loom

KIB, MIB = 2**10, 2**20
ALGORITHMS = ("ring", "lumorph2", "lumorph4")
CASES = [
    *((6, size, "ring") for size in (64 * KIB, 4 * MIB)),
    *((n, size, each) for n in (8, 64, 256) for size in (64 * KIB, 4 * MIB) for each in ALGORITHMS),
    *((8, 64 * MIB, each) for each in ALGORITHMS),
]


def measure(gpus, size_bytes, algorithm):
    """One table row, and whether it passes."""
    tenant = {"gpus": gpus, "bytes": size_bytes, "algorithm": algorithm}
    began = time.process_time()
    result = p4loom.run(
        {"topology": {"kind": "lumorph"}, "workload": {"kind": "tenants", "tenants": [tenant]}}
    )
    cpu_s = time.process_time() - began
    (found,) = result.details["optical"]["tenants"]
    model_us, with_headers_us = found["model_us"][algorithm], found["model_with_headers_us"]
    error = result.completion_us / with_headers_us - 1
    size = f"{size_bytes // MIB} MiB" if size_bytes >= MIB else f"{size_bytes // KIB} KiB"
    times = [f"{each:.2f}" for each in (model_us, with_headers_us, result.completion_us)]
    row = [gpus, size, algorithm, *times, f"{error:+.1%}", result.verified, f"{cpu_s:.1f}"]
    return row, result.verified and abs(error) <= 0.1


def main():
    print("| GPUs | Size | Algorithm | Model us | With headers | Engine us | Error | Sum | CPU s |")
    print("|---" * 9 + "|")
    passed = True
    for case in CASES:
        row, good = measure(*case)
        passed &= good
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
