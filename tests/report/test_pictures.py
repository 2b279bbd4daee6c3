"""Curves, axes, the spectrogram, audio clips and the lattice's layout."""

import base64
import io
import math

import numpy as np
import pytest
import soundfile
from PIL import Image

from asrcrf import ChainCRF, curves
from asrcrf.data.audio import Audio
from asrcrf.data.lattice import EPSILON_NAME
from asrcrf.data.lattice_assembly import LatticeArrays, lattices_from
from asrcrf.pipeline.report.axes import ticks
from asrcrf.pipeline.report.lattice import lay_out
from asrcrf.pipeline.report.media import mp3_uri, png_uri
from asrcrf.pipeline.report.sound import spectrogram
from asrcrf.search.lattice.scales import Scales


def content(uri):
    return io.BytesIO(base64.b64decode(uri.partition(",")[2]))


def tone(hertz, rate):
    return Audio(np.sin(2 * np.pi * hertz * np.arange(rate) / rate, dtype=np.float32) / 10, rate)


def test_a_second_fit_starts_another_curve_and_nothing_is_kept_unasked():
    curves.record("loss", 9, "epoch")
    with curves.kept() as kept:
        for number, value in [(1, 5), (2, 4), (3, math.nan), (1, 7)]:
            curves.record("loss", value, "epoch", number)
            curves.record("errors", 1, "epoch")
    assert kept == [
        ("loss", "epoch", [(1, 5), (2, 4)]),
        ("errors", "epoch", [(1, 1), (2, 1), (3, 1), (4, 1)]),
        ("loss", "epoch", [(1, 7)]),
    ]


def test_a_chain_crfs_curve_falls_to_its_final_loss():
    with curves.kept() as kept:
        crf = ChainCRF(l2=0.1).fit([np.eye(3)], [["a", "b", "c"]])
    ((_, _, points),) = kept
    assert points[-1] == (crf.n_iter_, crf.loss_) and points[0][1] > crf.loss_


@pytest.mark.parametrize(
    ("low", "high"), [(0, 0), (3, 3), (-106.6, -96.9), (0, 24.5), (1e-9, 2e-9), (1e9, 1e9 + 1)]
)
def test_an_axis_has_a_few_ticks_that_span_its_data(low, high):
    found = ticks(low, high)
    assert found[0] <= low and high <= found[-1] > found[0] and len(found) <= 6


def test_a_tone_is_a_dark_line_at_its_frequency():
    picture = np.asarray(Image.open(content(png_uri(spectrogram(tone(2000, 16000))))))
    darkest = np.flatnonzero(picture[:, 400] == picture[:, 400].min()).mean()
    assert 8000 * (1 - darkest / (len(picture) - 1)) == pytest.approx(2000, abs=70)


@pytest.mark.parametrize("samples", [1, 8000])
def test_digital_silence_is_white(samples):
    assert (spectrogram(Audio(np.zeros(samples, np.float32), 8000)) == 255).all()


@pytest.mark.parametrize("rate", [6000, 8000, 22050, 96000])
def test_a_clip_keeps_its_pitch_at_any_rate_and_is_small(rate):
    clip = content(mp3_uri(tone(440, rate)))
    samples, heard_rate = soundfile.read(clip)
    assert np.abs(np.fft.rfft(samples, heard_rate)).argmax() == 440
    assert len(clip.getvalue()) < 8000


def test_near_copies_of_an_arc_are_summed_and_likelier_rivals_lie_nearer():
    # Four paths: A Z (0.4), B Z (0.25), and C Z with either of two boundaries (0.2 and 0.15).
    arrays = LatticeArrays(
        source=np.array([0, 0, 0, 0, 1, 2]),
        target=np.array([1, 1, 1, 2, 3, 3]),
        word=np.array([1, 2, 3, 3, 4, 4]),
        graph=-np.log([0.4, 0.25, 0.2, 0.15, 1, 1]),
        acoustic=np.zeros(6),
        frames=np.array([50, 50, 50, 52, 50, 48]),
        final_graph=np.array([np.inf, np.inf, np.inf, 0]),
        final_acoustic=np.zeros(4),
        start=0,
    )
    lattice = lattices_from(
        {"u": arrays}, (EPSILON_NAME, *"ABCZ"), frame_shift=0.01, word_aligned=True
    )
    drawing = lay_out(lattice, Scales())
    found = {arc.word: (arc.lane, round(arc.posterior, 4)) for arc in drawing.arcs}
    assert found == {"A": (0, 0.4), "Z": (0, 1), "C": (1, 0.35), "B": (2, 0.25)}
    assert (drawing.seconds, drawing.arcs_in_all) == (1, 6)
