"""Score, align and decode with the AN4 triphones and graph that Kaldi makes, beside Kaldi."""

import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from asrcrf.data.archives import read_entries, write_entries
from asrcrf.data.matrices import encode_array, read_matrix
from asrcrf.data.tables import read_table, write_table
from asrcrf.recognition.saved import load_recognizer
from asrcrf.search.beam import best_path
from scripts.benchmark import kaldi_recipe
from scripts.benchmark.jobs import Inputs, Job, compare, duration, has_corpus, link
from scripts.benchmark.timing import ASRCRF, Bench, Row, run

_SCALE = 0.083333
_SEARCH = f"--beam=13 --max-active=7000 --acoustic-scale={_SCALE}"
_ROUNDING = 0.02  # Kaldi sums costs in float32.

_PREPARING = f"""
for set in data/train data/dev data/test; do
    apply-cmvn --utt2spk=ark:$set/utt2spk scp:$set/cmvn.scp scp:$set/feats.scp ark:- |
        add-deltas ark:- ark:-
done > all.ark
{ASRCRF} import-kaldi exp/tri model
{ASRCRF} import-kaldi-graph {_SEARCH} model tri/graph recognizer
"""
_GRAPH = "tri/final.mdl tri/graph/HCLG.fst ark:feats"
_LATTICES = Job(
    "decode-lattices --lattice-beam=6 --write-words=words recognizer ark:feats ark:ours",
    f"gmm-latgen-faster {_SEARCH} --lattice-beam=6 {_GRAPH} ark:theirs",
)
_OTHER_JOBS = (
    Job("decode recognizer ark:feats heard", f"gmm-decode-faster {_SEARCH} {_GRAPH} ark:out"),
    Job(
        "align-transitions --lexicon data/dict/lexicon.txt model text ark:feats ark:out",
        "gmm-align --transition-scale=1 --acoustic-scale=0.1 --self-loop-scale=0.1 --beam=10 "
        "--retry-beam=40 tri/tree tri/final.mdl data/lang/L.fst ark:feats ark:text.int ark:out",
    ),
)
_LIKES = Job(
    "compute-likes model ark:feats ark:/dev/null",
    "gmm-compute-likes tri/final.mdl ark:feats ark:/dev/null",
)
_BOUNDARIES = "data/lang/phones/word_boundary.int"
_WORD_ALIGNMENT = Job(
    f"lattice-align-words --model=tri/final.mdl --word-boundary={_BOUNDARIES} scp:copies ark:out",
    f"lattice-align-words {_BOUNDARIES} tri/final.mdl scp:copies ark:out",
)
_COPYING = """
lattice-copy ark:theirs ark,scp:listed,list
for copy in $(seq %d); do sed "s/^/$copy-/" list; done > copies
"""


def measure(bench: Bench) -> Iterator[Row]:
    if not (has_corpus(bench, "an4") and kaldi_recipe.is_available()):
        return
    kaldi = kaldi_recipe.an4_triphones(bench)
    link(bench.folder, {name: kaldi / name for name in ("conf", "data", "exp")})
    link(bench.folder, {"tri": kaldi / "exp/tri"})
    run(_PREPARING, bench.folder)
    one, some, many = (_inputs(bench.folder, bench.size(count)) for count in (1, 200, 1078))

    tiny, row = compare([_LATTICES], one, many)
    best = _exact_costs(many.folder)
    own, peer = (_search_errors(many.folder, name, best) for name in ("ours", "theirs"))
    yield tiny
    yield row._replace(job=f"{row.job}; search errors: {own}", peer=f"Kaldi; errors: {peer}")
    yield from compare(_OTHER_JOBS, one, many)
    yield from compare([_LIKES], one, some)  # Kaldi would need minutes for all.
    run(_COPYING % 1, one.folder)
    run(_COPYING % 10, many.folder)
    tenfold = many._replace(label=f"{10 * len(best):,} lattices")
    yield from compare([_WORD_ALIGNMENT], one._replace(label="1 lattice"), tenfold)


def _inputs(parent: Path, count: int) -> Inputs:
    folder = parent / str(count)
    link(folder, {name: parent / name for name in ("data", "tri", "model", "recognizer")})
    feats = dict(sorted(islice(read_entries(f"ark:{parent / 'all.ark'}", read_matrix), count)))
    write_entries(f"ark:{folder / 'feats'}", feats.items(), encode_array)
    said = {
        key: row for path in parent.glob("data/*/text") for key, row in read_table(path).items()
    }
    numbers = read_table(parent / "data/lang/words.txt")
    text = {key: [word if word in numbers else "<unk>" for word in said[key]] for key in feats}
    write_table(folder / "text", text)
    write_table(folder / "text.int", {key: [numbers[w][0] for w in text[key]] for key in text})
    return Inputs(duration(sum(map(len, feats.values())) / 100), folder)


def _exact_costs(folder: Path) -> dict[str, float]:
    recognizer = load_recognizer(folder / "recognizer")
    graph, weights, scorer = recognizer.graph, recognizer.arc_weights, recognizer.model.scorer
    return {
        key: -best_path(graph, weights, scorer.scores(frames), _SCALE).score
        for key, frames in read_entries(f"ark:{folder / 'feats'}", read_matrix)
    }


def _search_errors(folder: Path, lattices: str, best: dict[str, float]) -> int:
    """Count the utterances whose lattice, as Kaldi reads it, lacks a path as good as the `best`."""
    run(
        f"lattice-1best --acoustic-scale={_SCALE} ark:{lattices} ark:- | "
        "nbest-to-linear ark:- ark:/dev/null ark:/dev/null ark,t:graph.txt ark,t:acoustic.txt",
        folder,
    )
    graph, acoustic = read_table(folder / "graph.txt"), read_table(folder / "acoustic.txt")
    costs = {key: float(graph[key][0]) + _SCALE * float(acoustic[key][0]) for key in graph}
    return sum(abs(costs.get(key, math.inf) - best[key]) > _ROUNDING for key in best)
