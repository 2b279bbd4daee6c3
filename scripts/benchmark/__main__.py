"""Time asrcrf beside its peers, and print Markdown tables. Run it on an idle Linux machine.

Jobs whose data is absent are skipped, and so are Kaldi's programs unless they are on PATH.
"""

import argparse
import compileall
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import asrcrf
from scripts.benchmark.table import print_part
from scripts.benchmark.timing import Bench

PARTS = (
    "start_up",
    "features",
    "feature_commands",
    "text",
    "peak",
    "chain",
    "chain_variants",
    "factors",
    "neural",
    "pretrained",
    "lattices",
    "rescoring",
    "recipes",
    "kaldi_models",
    "transcribing",
    "large_vocabulary",
    "first_demo",
    "scale",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="PART", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--data", type=Path, default=Path("../shared"), help="see docs/speed.md")
    parser.add_argument("--work", type=Path, help="keep trained models here, in exp/RECIPE")
    parser.add_argument("--quick", action="store_true", help="shrink inputs, to try the benchmark")
    options = parser.parse_args()
    # Idle BLAS threads would spin and be counted, for us and for the peers.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", OMP_NUM_THREADS="1")
    compileall.compile_dir(Path(asrcrf.__file__).parent, quiet=1)  # As installing a wheel does.

    with tempfile.TemporaryDirectory(prefix="asrcrf-") as scratch:
        work = (options.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        bench = Bench(options.data.resolve(), work, work, options.quick)
        failed = [part for part in options.only if not _succeeds(part, bench)]
    if failed:
        print(f"These parts failed: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


def _succeeds(part: str, bench: Bench) -> bool:
    """Each part has a process of its own, so that its imports and its failures touch no other."""
    start = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="asrcrf-") as folder:
        arguments = part, bench._replace(folder=Path(folder))
        process = multiprocessing.get_context("spawn").Process(target=print_part, args=arguments)
        process.start()
        process.join()
    if process.exitcode:
        print("| **This part failed here.** |", flush=True)
    print(f"{part} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return process.exitcode == 0


if __name__ == "__main__":
    sys.exit(main())
