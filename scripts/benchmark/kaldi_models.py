"""Score and align with a model that Kaldi trained, beside Kaldi's own programs."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from asrcrf.data.archives import read_entries, write_entries
from asrcrf.data.matrices import encode_array, read_matrix
from asrcrf.data.tables import read_table, write_table
from scripts.benchmark.timing import ASRCRF, Row, run

_COPIES = 500  # Of three utterances: 200,000 frames.
_JOBS = {
    "Log-likelihoods": (
        "compute-likes --jobs 1 imported ark:feats.ark ark:/dev/null",
        "gmm-compute-likes model/final.mdl ark:feats.ark ark:/dev/null",
    ),
    "Alignments": (
        "align-transitions --jobs 1 --lexicon model/lexicon.txt "
        "imported text ark:feats.ark ark:ali",
        "gmm-align --transition-scale=1 --acoustic-scale=0.1 --self-loop-scale=0.1 --beam=20 "
        "model/tree model/final.mdl model/L.fst ark:feats.ark ark:text.int ark:ali",
    ),
}


def measure(shared: Path) -> Iterator[Row]:
    model = shared / "kaldi/fixtures/model"
    if not (model.is_dir() and shutil.which("gmm-align")):
        return
    frames = dict(read_entries(f"ark:{model / 'feats.ark'}", read_matrix))
    copies = {f"{copy:03}-{key}": key for copy in range(_COPIES) for key in sorted(frames)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model").symlink_to(model)
        entries = ((copy, frames[key]) for copy, key in copies.items())
        write_entries(f"ark:{folder / 'feats.ark'}", entries, encode_array)
        for file in ("text", "text.int"):
            words = read_table(model / file)
            write_table(folder / file, {copy: words[key] for copy, key in copies.items()})
        run(f"{ASRCRF} import-kaldi model imported", folder)
        for job, (ours, theirs) in _JOBS.items():
            seconds = min(run(f"{ASRCRF} {ours}", folder).cpu for _ in range(2))
            title = f"{job} of 200,000 frames with an imported monophone model, whole process"
            yield title, seconds, theirs.split()[0], run(theirs, folder).cpu
