"""Commands on audio and on tables of features, whole process, beside Kaldi's programs."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from asrcrf.data.archives import write_entries
from asrcrf.data.matrices import encode_array
from asrcrf.data.tables import write_lines
from scripts.benchmark.jobs import IMPORTING, Inputs, Job, alike, compare, duration, steady
from scripts.benchmark.timing import Bench, Row

_RATE, _SECONDS = 16_000, 3
# Kaldi is at its fastest without dither.
_MFCC, *_OTHER_KINDS = (
    Job(f"{kind} {rest}", f"compute-{kind}-feats {rest}")
    for kind in ("mfcc", "plp", "fbank")
    for rest in ["--dither=0 scp:wav.scp ark:out"]
)
_ON_TABLES = (
    alike("copy-feats ark:feats ark:out"),
    alike("copy-feats --compress=true ark:feats ark:out", "`copy-feats --compress`"),
    alike("compute-cmvn-stats ark:feats ark:stats"),
    alike("apply-cmvn --norm-vars=true ark:stats ark:feats ark:out"),
    alike("add-deltas ark:feats ark:out"),
    alike("splice-feats ark:feats ark:/dev/null"),
    Job("copy-feats-to-htk ark:feats htk", "copy-feats-to-htk --output-dir=theirs ark:feats"),
    Job("copy-feats-from-htk htk ark:out", "copy-feats --htk-in scp:htk.scp ark:out"),
)


def measure(bench: Bench) -> Iterator[Row]:
    one, hour, many = (_inputs(bench.folder, bench.size(count)) for count in (1, 1200, 9600))
    yield from compare([_MFCC, *_ON_TABLES], one, many)
    yield from compare(_OTHER_KINDS, one, hour)
    if shutil.which("copy-feats"):
        floor = steady(f"{IMPORTING % 'numpy'}; dd if=feats of=out bs=1M", many.folder)
        kaldi = steady("copy-feats ark:feats ark:out", many.folder)
        yield Row(
            f"Floor: `import numpy` and `dd`, {many.label}", floor, "Kaldi's `copy-feats`", kaldi
        )


def _inputs(parent: Path, count: int) -> Inputs:
    """Utterances as long as AN4's. They are all alike, which makes neither side quicker."""
    random, folder = np.random.default_rng(0), parent / str(count)
    (folder / "theirs").mkdir(parents=True)
    keys = [f"u{number:04}" for number in range(count)]
    frames = random.standard_normal((100 * _SECONDS, 13), np.float32)
    write_entries(f"ark:{folder / 'feats'}", ((key, frames) for key in keys), encode_array)
    for key in keys[:100]:
        soundfile.write(folder / f"{key}.wav", random.uniform(-0.5, 0.5, _SECONDS * _RATE), _RATE)
    write_lines(folder / "wav.scp", (f"{key} u00{key[-2:]}.wav" for key in keys))
    write_lines(folder / "htk.scp", (f"{key} htk/{key}.fea" for key in keys))
    return Inputs(duration(count * _SECONDS), folder, count * _SECONDS)
