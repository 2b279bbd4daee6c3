import numpy as np

from asrcrf import curves
from asrcrf.training import checkpoints


def train(folder, stop_at=None):
    """Return the epochs that ran, and all that came of them."""
    weights, random, ran = np.zeros(2), np.random.default_rng(0), []
    with curves.kept() as drawn, checkpoints.kept_in(folder, lambda: "key"):
        for epoch in checkpoints.resumable(3, [weights], random):
            if epoch == stop_at:
                return (folder / "1.safetensors").read_bytes()
            weights += random.normal(size=2)
            curves.record("loss", weights.sum(), "epoch")
            ran.append(epoch)
    return ran, (weights.tolist(), [list(map(tuple, curve.points)) for curve in drawn])


def test_no_flipped_bit_changes_what_a_resumed_training_gives(tmp_path):
    folder = tmp_path / "checkpoints"
    _, expected = train(folder)
    whole = train(folder, stop_at=2)

    def resume(content):
        folder.mkdir()
        (folder / "1.safetensors").write_bytes(content)
        return train(folder)

    assert resume(whole) == ([2], expected)
    for place, byte in enumerate(whole):
        flipped = whole[:place] + bytes([byte ^ 1 << place % 3]) + whole[place + 1 :]
        assert resume(flipped)[1] == expected, place
