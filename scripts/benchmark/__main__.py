"""Time asrcrf beside its peers, and print a Markdown table. Run it on an idle machine.

Jobs whose data is absent are skipped, and so are Kaldi's programs unless they are on PATH.
"""

import argparse
import compileall
import importlib
import logging
import os
from pathlib import Path

import asrcrf

PARTS = (
    "features",
    "pretrained",
    "scoring",
    "commands",
    "corpora",
    "recipes",
    "phones",
    "neural",
    "chain",
    "chain_variants",
    "factors",
    "kaldi_models",
    "decoding",
    "lattices",
    "rescoring", "transcribing",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--data", type=Path, default=Path("../shared"), help="see docs/results.md")
    options = parser.parse_args()
    # Idle BLAS threads would spin and be counted, for us and for the peers.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", OMP_NUM_THREADS="1")
    logging.disable(logging.WARNING)
    compileall.compile_dir(Path(asrcrf.__file__).parent, quiet=1)  # As installing a wheel does.

    print("| Job | asrcrf, s | Peer | Peer, s | Times faster |\n|---|---|---|---|---|")
    for part in options.only:
        measure = importlib.import_module(f"scripts.benchmark.{part}").measure
        for job, ours, peer, theirs in measure(options.data.resolve()):
            comparison = f"{peer} | {theirs:.3g} | {theirs / ours:.3g}" if peer else " | | "
            print(f"| {job} | {ours:.3g} | {comparison} |", flush=True)


main()
