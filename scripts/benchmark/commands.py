"""Short commands, whole process, beside Kaldi's programs; and HTK's files."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from asrcrf.data.archives import write_entries
from asrcrf.data.matrices import encode_array
from scripts.benchmark.timing import ASRCRF, Row, run

# Each job's command, and Kaldi's if it is spelled otherwise.
_JOBS = {
    "`copy-feats`, one utterance": ("copy-feats ark:one ark:copy", ""),
    "`score`, one utterance": ("score ark:text ark:text", "compute-wer ark:text ark:text"),
    "`mfcc`, one file": ("mfcc scp:wav.scp ark:copy", "compute-mfcc-feats scp:wav.scp ark:copy"),
    "`compute-cmvn-stats`, ten hours": ("compute-cmvn-stats ark:many ark:stats", ""),
    "`apply-cmvn`, ten hours": ("apply-cmvn --norm-vars=true ark:stats ark:many ark:copy", ""),
    "`copy-feats-to-htk`, ten hours": (
        "copy-feats-to-htk ark:many htk",
        "mkdir -p theirs; copy-feats-to-htk --output-dir=theirs ark:many",
    ),
    "`copy-feats-from-htk`, ten hours": (
        "copy-feats-from-htk htk ark:copy",
        "copy-feats --htk-in scp:htk.scp ark:copy",
    ),
}


def measure(shared: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="asrcrf-") as name:
        folder = Path(name)
        _make_inputs(folder)
        for job, (ours, theirs) in _JOBS.items():
            seconds = min(run(f"{ASRCRF} {ours} --jobs=1", folder).cpu for _ in range(2))
            if shutil.which("copy-feats"):
                yield job, seconds, "Kaldi", run(theirs or ours, folder).cpu
            else:
                yield job, seconds, "", 0.0


def _make_inputs(folder: Path) -> None:
    random = np.random.default_rng(0)
    frames = random.standard_normal((1000, 13), np.float32)
    keys = [f"u{number:04}" for number in range(3600)]
    for name, chosen in (("one", keys[:1]), ("many", keys)):
        write_entries(f"ark:{folder / name}", ((key, frames) for key in chosen), encode_array)
    soundfile.write(folder / "a.wav", random.uniform(-0.5, 0.5, 48_000), 16_000)
    (folder / "wav.scp").write_text("u a.wav\n")
    (folder / "text").write_text("u a few words\n")
    (folder / "htk.scp").write_text("".join(f"{key} htk/{key}.fea\n" for key in keys))
