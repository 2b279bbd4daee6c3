"""The latent-dynamic and kernel chains, and ReliefF, on seeded synthetic data on one core."""

from collections.abc import Iterator

import numpy as np
import pycrfsuite
from sklearn.kernel_approximation import Nystroem
from skrebate import ReliefF

from asrcrf import ChainCRF, KernelCRF, LatentCRF, relief_scores
from scripts.benchmark.chain import dense_data
from scripts.benchmark.timing import Bench, Row, call

CENTRES, ITERATIONS, INPUTS = 200, 20, 42


def measure(bench: Bench) -> Iterator[Row]:
    X, y = dense_data(sequences=10, labels=20, inputs=INPUTS)
    kernel = KernelCRF(centres=CENTRES, placement="frames", max_iterations=ITERATIONS)

    def peer_kernel() -> None:
        mapping = Nystroem(gamma=kernel.gamma / INPUTS, n_components=CENTRES, random_state=0)
        mapping.fit(np.concatenate(X))
        settings = {"c2": kernel.l2, "max_iterations": ITERATIONS, "feature.minfreq": -1e30}
        trainer = pycrfsuite.Trainer(params=settings, verbose=False)
        names = [str(column) for column in range(CENTRES)]
        for frames, labels in zip(X, y, strict=True):
            rows = mapping.transform(frames).tolist()
            trainer.append([dict(zip(names, row, strict=True)) for row in rows], labels)
        trainer.train("")

    ours, theirs = call(lambda: kernel.fit(X, y)), call(peer_kernel, 1)
    yield Row(f"`KernelCRF.fit`, {CENTRES} centres", ours, "Nystroem, python-crfsuite", theirs)

    # The baseline has as many states and iterations, but is told the state of each frame.
    latent, plain = (
        LatentCRF(max_iterations=ITERATIONS),
        ChainCRF(max_iterations=ITERATIONS * 5 // 4),
    )
    states = [[(label, t % 3) for t, label in enumerate(labels)] for labels in y]
    ours, theirs = call(lambda: latent.fit(X, y)), call(lambda: plain.fit(X, states))
    yield Row("`LatentCRF.fit`, 20 labels of 3 states", ours, "`ChainCRF`, 60 labels", theirs)

    frames, labels = np.concatenate(X)[::3], np.unique(y, return_inverse=True)[1].ravel()[::3] % 5
    ours = call(lambda: relief_scores(frames[:, None], labels[:, None]))
    theirs = call(lambda: ReliefF(n_neighbors=10).fit(frames, labels), 1)
    yield Row("`relief_scores`, 1,000 frames", ours, "skrebate", theirs)
