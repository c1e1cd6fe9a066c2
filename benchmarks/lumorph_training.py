"""The modelled speed-up of a BERT-large step over a ring, and what it hangs on.

The paper simulated up to 1.7 times, with a parallelisation plan that is not reproduced here.
"""

from pathlib import Path

from p4loom.optical.training import in_buckets, read_step, step_times_us

EXAMPLE = Path(__file__).parent.parent / "examples/optical/bert-large.yaml"
GPUS = (64, 128, 256)


def speedup(times, algorithm):
    return f"{times['ring'] / times[algorithm]:.2f}"


def main():
    step = read_step(EXAMPLE)
    variants = {
        "As in the example": step,
        "Half the compute": step.model_copy(update={"compute_us": step.compute_us / 2}),
        "Twice the compute": step.model_copy(update={"compute_us": step.compute_us * 2}),
        "Gradients fused into 25 MiB buckets": in_buckets(step, 25 * 2**20),
    }
    print("| Step | " + " | ".join(f"{gpus} GPUs" for gpus in GPUS) + " |")
    print("|---" * (1 + len(GPUS)) + "|")
    for name, variant in variants.items():
        times = [step_times_us(variant, gpus) for gpus in GPUS]
        cells = [
            f"{speedup(each, 'lumorph_best')} ({speedup(each, 'halving_doubling')})"
            for each in times
        ]
        print("| " + " | ".join([name, *cells]) + " |")
    print("\nIn brackets: halving-doubling on the ideal switch.")


if __name__ == "__main__":
    main()
