"""What each choice in the English frame CRF is worth on dev, as the table of docs/detectors.md.

python -m scripts.frame_crf_choices CORPUS DIR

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


def table_row(corpus: Path, out: Path, alignment: str, options: str) -> str:
    given = alignment == "given"
    changes = [
        f"chain-crf.{o}" if given and "." not in o.partition("=")[0] else o for o in options.split()
    ]
    settings = [f"corpus={corpus}", f"alignment={alignment}", *changes]
    command = [sys.executable, "-m", "asrcrf", "run", "phones", *settings, "--system", "crf"]
    subprocess.run([*command, "--out", out, "--jobs", "1"], stdout=sys.stderr, check=True)
    rows = json.loads((out / "results.json").read_text())
    (rate,) = (row["rate"] for row in rows if (row["system"], row["set"]) == ("crf", "dev"))
    log = (out / "logs" / "chain-crf.log").read_text() if given else ""
    loss = ["", *re.findall(r"loss (\S+) a frame", log)][-1]
    return f"| {alignment} | {f'`{options}`' if options else 'none'} | {rate:.1f} | {loss} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    print("| Alignment | Change | Phone error, % | Loss a frame |\n|---|---|---|---|")
    for alignment, choices in (("hidden", HIDDEN), ("given", GIVEN)):
        for options in choices:
            print(table_row(arguments.corpus, arguments.out, alignment, options), flush=True)


if __name__ == "__main__":
    main()
