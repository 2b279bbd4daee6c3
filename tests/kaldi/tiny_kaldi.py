"""A Kaldi model in text form, small enough to check by hand.

Its phones are SIL, and a and b in four word positions. Speech phones have one state. Silence has
two, of which the second may be skipped. The tree asks about both neighbours and their positions.
"""

import numpy as np

PHONES = ["SIL", *(phone + suffix for phone in "ab" for suffix in ("_B", "_E", "_I", "_S"))]
TREE = """ContextDependency 3 1 ToPdf
SE 1 [ 1 ] { TE -1 2 ( CE 0 CE 1 )
SE 1 [ 2 3 4 5 ] {
  SE 0 [ 2 6 ] { CE 2 CE 3 }
  SE 2 [ 0 1 ] { CE 4 SE 1 [ 6 ] { CE 5 CE 6 } } } }
EndContextDependency
"""
MEANS = np.array([[0, 0], [4, -4], [4, 0], [4, 4], [-4, 0], [-4, 4], [0, -4]], float)
TRIPLES = [(1, 0, 0), (1, 1, 1)]
TRIPLES += [(phone, 0, pdf) for phone in (2, 3, 4, 5) for pdf in (2, 3)]
TRIPLES += [(phone, 0, pdf) for phone in (6, 7, 8, 9) for pdf in (4, 5 if phone == 6 else 6)]
LOOPS = np.linspace(0.3, 0.8, len(TRIPLES) - 1)
PROBABILITIES = [1, 0.5, 0.4, 0.1, *np.column_stack([LOOPS, 1 - LOOPS]).ravel()]
TOPOLOGY = """<Topology>
<TopologyEntry> <ForPhones> 2 3 4 5 6 7 8 9 </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.75 <Transition> 1 0.25 </State> <State> 1 </State>
</TopologyEntry>
<TopologyEntry> <ForPhones> 1 </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.25 <Transition> 2 0.25 </State>
<State> 1 <PdfClass> 1 <Transition> 1 0.75 <Transition> 2 0.25 </State> <State> 2 </State>
</TopologyEntry>
</Topology>
"""


def pdf_of(left, phone, right):
    """What TREE says of a speech phone. The edge is an empty name."""
    if phone.startswith("a"):
        return 2 if left.endswith("_B") else 3
    return 4 if right in ("", "SIL") else 5 if phone == "b_B" else 6


def log_likelihoods(frames):
    """Each pdf has one Gaussian of variance 1 and a broader one, of variance 4."""
    distance = ((frames[:, None] - MEANS) ** 2).sum(axis=2)
    return np.log((0.75 * np.exp(-distance / 2) + 0.25 * np.exp(-distance / 8) / 4) / (2 * np.pi))


def transition_model():
    triples = "\n".join(" ".join(map(str, triple)) for triple in TRIPLES)
    logs = " ".join(map(str, np.log(PROBABILITIES)))
    return (
        f"<TransitionModel>\n{TOPOLOGY}<Triples> {len(TRIPLES)}\n{triples}\n</Triples>\n"
        f"<LogProbs>\n [ {logs} ]\n</LogProbs>\n</TransitionModel>\n"
    )


def gaussians():
    return f"<DIMENSION> 2 <NUMPDFS> {len(MEANS)} " + "".join(
        f"<DiagGMM>\n<WEIGHTS> [ 0.75 0.25 ]\n<MEANS_INVVARS> [\n{x} {y}\n{x / 4} {y / 4} ]\n"
        "<INV_VARS> [\n1 1\n0.25 0.25 ]\n</DiagGMM>\n"
        for x, y in MEANS
    )


def write_folder(folder):
    folder.mkdir(parents=True)
    (folder / "final.mdl").write_text(transition_model() + gaussians())
    (folder / "tree").write_text(TREE)
    symbols = ["<eps>", *PHONES, "#0", "#1"]
    (folder / "phones.txt").write_text("".join(f"{s} {n}\n" for n, s in enumerate(symbols)))
    (folder / "delta_opts").write_text("--delta-order=0\n")
    return folder


def positioned(words):
    """Kaldi's phones for words that are spelt as they sound. A pause is `_`."""
    phones = []
    for word in words:
        suffixes = ["_S"] if len(word) == 1 else ["_B", *["_I"] * (len(word) - 2), "_E"]
        phones += ["SIL"] if word == "_" else map(str.__add__, word, suffixes)
    return phones


def pdfs_of(words):
    padded = ["", *positioned(words), ""]
    windows = zip(padded, padded[1:], padded[2:], strict=False)
    return [0 if window[1] == "SIL" else pdf_of(*window) for window in windows]


def speak(words, random, noise=0.3):
    """Frames, and the pdf of each."""
    pdfs = pdfs_of(words)
    pdfs = np.repeat(pdfs, random.integers(4, 7, len(pdfs)))
    return np.float32(MEANS[pdfs] + noise * random.normal(size=(len(pdfs), 2))), pdfs
