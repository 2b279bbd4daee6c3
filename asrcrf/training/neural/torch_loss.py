"""The CRF loss as a torch function, for the project's network and for users' own."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from asrcrf.data.lexicon import read_lexicon
from asrcrf.errors import InputError
from asrcrf.search.beam import best_path
from asrcrf.search.forward_backward import WIDEST_PLAIN_BEAM
from asrcrf.search.graph import Graph
from asrcrf.search.paths import phone_spans
from asrcrf.search.pronouncing import Pronouncer, phone_lexicon
from asrcrf.tensors import plain
from asrcrf.training.examples import fewest_frames
from asrcrf.training.neural.units import plain_hmms
from asrcrf.training.sequence_loss import SequenceLoss

_REMEMBERED_GRAPHS = 10_000


class TranscriptLoss(torch.autograd.Function):
    """`SequenceLoss` of one utterance. The sums run on the CPU, wherever the tensors are."""

    @staticmethod
    def forward(
        context: Any,
        scores: torch.Tensor,
        transitions: torch.Tensor,
        bigram: torch.Tensor,
        loss: SequenceLoss,
        transcript: Graph,
        margins: np.ndarray | float,
    ) -> torch.Tensor:
        weights = plain(transitions.double()), plain(bigram.double()).ravel()
        value, *gradients = loss(transcript, plain(scores), *weights, margins)
        context.gradients = [
            torch.from_numpy(gradient).view(tensor.shape).to(tensor)
            for gradient, tensor in zip(gradients, (scores, transitions, bigram), strict=True)
        ]
        return scores.new_tensor(value)

    @staticmethod
    @once_differentiable
    def backward(context: Any, outer: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return *(gradient * outer.to(gradient) for gradient in context.gradients), None, None, None


class CrfLoss(torch.nn.Module):
    """-log p(transcript | frames) for any network, summed over all alignments.

    The network gives `columns` raw scores a frame: `2 * p` for the first frame of `phones[p]`,
    and `2 * p + 1` for any further one. A path also scores two parameters of this module, which
    start at zero: `transitions`, and `bigram[p, q]` for phone p before q, where the last index
    is the edge of the utterance.

    Transcripts are phones or, given a `lexicon` file, words in any of their pronunciations.
    The phone `silence` may then also come before, between and after them.
    """

    def __init__(
        self, phones: Sequence[str], lexicon: Path | str | None = None, silence: str | None = None
    ) -> None:
        super().__init__()
        if not phones or len(set(phones)) < len(phones):
            raise InputError("`phones` must list each phone once")
        if silence is not None and silence not in phones:
            raise InputError(f"the silence {silence} is not among the phones; add it")
        known = read_lexicon(Path(lexicon)) if lexicon else phone_lexicon(phones)
        self._pronouncer = Pronouncer(known, phones, silence)
        self._hmms = plain_hmms(phones)
        self._loss = SequenceLoss(self._hmms, WIDEST_PLAIN_BEAM)
        self.columns = self._hmms.columns
        self.transitions = torch.nn.Parameter(torch.zeros(len(self._hmms.transitions)))
        self.bigram = torch.nn.Parameter(torch.zeros(len(phones) + 1, len(phones) + 1))

    def forward(
        self,
        scores: torch.Tensor,
        lengths: Sequence[int] | torch.Tensor,
        transcripts: Sequence[Sequence[str]],
    ) -> torch.Tensor:
        """(batch, frames, columns) -> (batch,) losses. Frames beyond `lengths` are ignored."""
        utterances = self._utterances(scores, lengths)
        if len(transcripts) != len(utterances) or any(isinstance(t, str) for t in transcripts):
            raise InputError(f"give {len(utterances)} transcripts, each a list of tokens")
        named = {f"item {number}": tuple(tokens) for number, tokens in enumerate(transcripts)}
        spelled, losses = self._pronouncer.lexicon.respell(named), []
        for (name, tokens), own in zip(spelled.items(), utterances, strict=True):
            graph = _graph(self._loss, self._pronouncer, tokens)
            if not len(graph.columns_read):
                raise InputError(f"{name}: its transcript is empty; name a `silence`")
            if len(own) < (needed := fewest_frames(graph)):
                raise InputError(
                    f"{name}: {len(own)} frames are too few; its transcript needs {needed}"
                )
            weights = self.transitions, self.bigram
            losses.append(TranscriptLoss.apply(own, *weights, self._loss, graph, 0.0))
        return torch.stack(losses)

    def decode(
        self, scores: torch.Tensor, lengths: Sequence[int] | torch.Tensor
    ) -> list[tuple[str, ...]]:
        """The phones on the best path of each utterance."""
        graph, hmms = self._loss.all_strings, self._hmms
        weights = graph.weigh(plain(self.transitions.double()), plain(self.bigram.double()).ravel())
        paths = (
            best_path(graph, weights, plain(own.float())).arcs
            for own in self._utterances(scores, lengths)
        )
        return [
            tuple(hmms.phones[phone] for phone in phone_spans(graph, hmms, path).unit)
            for path in paths
        ]

    def _utterances(
        self, scores: torch.Tensor, lengths: Sequence[int] | torch.Tensor
    ) -> list[torch.Tensor]:
        if scores.ndim != 3 or (len(scores), scores.shape[2]) != (len(lengths), self.columns):
            raise InputError(
                f"the scores have the shape {tuple(scores.shape)}; "
                f"expected ({len(lengths)}, frames, {self.columns})"
            )
        # Half precision is too coarse for a sum over a whole utterance.
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        utterances = [own[:length] for own, length in zip(scores, map(int, lengths), strict=True)]
        for number, (own, length) in enumerate(zip(utterances, lengths, strict=True)):
            if not 0 < length <= scores.shape[1]:
                raise InputError(f"item {number}: its length must be from 1 to {scores.shape[1]}")
            if not own.isfinite().all():
                raise InputError(f"item {number}: a score is NaN or infinite; lower the step")
        return utterances


@lru_cache(_REMEMBERED_GRAPHS)
def _graph(loss: SequenceLoss, pronouncer: Pronouncer, tokens: tuple[str, ...]) -> Graph:
    return loss.transcript_graph(pronouncer.transcript(tokens))
