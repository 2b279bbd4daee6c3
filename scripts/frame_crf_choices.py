"""What each choice in the English frame CRF is worth on dev.

    python -m scripts.frame_crf_choices CORPUS DIR               # for docs/detectors.md
    python -m scripts.frame_crf_choices CORPUS DIR --selection   # for docs/chain-variants.md

Each row is a run of the `phones` recipe into DIR, whose cache keeps the detectors between rows.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

# Unless they name a stage, options of `chain-crf`, which trains with the alignment given.
GIVEN = [
    "",
    "inputs=posterior",
    "inputs=binary",
    "inputs=linear",
    "states=1",
    "states=2",
    "realignments=1",
    "observed-transitions=16",
    "order=2 crf-results.tune.beam=8 crf-results.tune.max-active=1000",
    "optimizer=lbfgs",
    "optimizer=owlqn l1=10",
    "optimizer=cg",
    "optimizer=preconditioned-cg",
    "optimizer=sgd iterations=2",
    "optimizer=gis inputs=posterior",
    "optimizer=mixed-cg iterations=30",
    "iterations=30",
]
HIDDEN = ["", "crf.learning-rate=0", "crf.margin=0", "attributes=", "detectors.epochs=8"]
SELECTION = [
    "features=templates",
    "features=induced rounds=2 features-per-round=180",
    "",
    "selection=relieff keep=40",
    "selection=relief keep=40",
]


def measure(corpus: Path, out: Path, alignment: str, options: str) -> dict[str, str]:
    """A run's cells, by the heading of their column."""
    given = alignment == "given"
    changes = [
        f"chain-crf.{o}" if given and "." not in o.partition("=")[0] else o for o in options.split()
    ]
    settings = [f"corpus={corpus}", f"alignment={alignment}", *changes]
    command = [sys.executable, "-m", "asrcrf", "run", "phones", *settings, "--system", "crf"]
    if status := subprocess.call([*command, "--out", out, "--jobs", "1"], stdout=sys.stderr):
        sys.exit(status)
    rows = json.loads((out / "results.json").read_text())
    (rate,) = (row["rate"] for row in rows if (row["system"], row["set"]) == ("crf", "dev"))
    log = (out / "logs" / "chain-crf.log").read_text() if given else ""
    return {
        "Alignment": alignment,
        "Change": f"`{options}`" if options else "none",
        "Weights": ["", *re.findall(r"(\d+) weights", log)][-1],
        "Phone error, %": f"{rate:.1f}",
        "Loss a frame": ["", *re.findall(r"loss (\S+) a frame", log)][-1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--selection", action="store_true", help="compare induction and Relief")
    arguments = parser.parse_args()
    if arguments.selection:
        columns, runs = ["Change", "Weights"], {"given": SELECTION}
    else:
        columns, runs = ["Alignment", "Change"], {"hidden": HIDDEN, "given": GIVEN}
    columns += ["Phone error, %", "Loss a frame"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for alignment, choices in runs.items():
        for options in choices:
            cells = measure(arguments.corpus, arguments.out, alignment, options)
            print(f"| {' | '.join(cells[column] for column in columns)} |", flush=True)


if __name__ == "__main__":
    main()
