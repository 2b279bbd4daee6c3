"""The size of the network, how its input is varied, and how it is trained."""

from dataclasses import dataclass
from typing import Annotated

from asrcrf.options import Option

_FEWEST_EPOCHS, _MOST_EPOCHS = 3, 100


@dataclass(frozen=True)
class NetworkShape:
    width: Annotated[int, Option("units in each layer", 1, 4096)] = 192
    dilations: Annotated[
        tuple[int, ...], Option("for each block, how many frames away it looks", 1, 64)
    ] = (1, 1, 2, 2, 3, 3)
    band_channels: Annotated[
        int, Option("filters that slide along a filter bank's frequencies; 0 for none", 0, 512)
    ] = 32
    pair_count: Annotated[
        int, Option("times that a pair of phones must occur to get its own score; 0 for none", 0)
    ] = 40


@dataclass(frozen=True)
class Augmentation:
    """Zero turns each off. `warp` and `colouring` apply only to filter banks."""

    stretch: Annotated[float, Option("log of the largest change of tempo", 0, 1)] = 0.15
    warp: Annotated[float, Option("log of the largest change of frequencies", 0, 0.5)] = 0.1
    contrast: Annotated[float, Option("log of the largest factor on all features", 0, 1)] = 0.1
    colouring: Annotated[float, Option("deviation of a smooth random filter, in nats", 0, 5)] = 0.1
    time_masks: Annotated[float, Option("share of the time that is hidden", 0, 0.5)] = 0.0
    feature_masks: Annotated[float, Option("share of the features that is hidden", 0, 0.5)] = 0.0
    lone_share: Annotated[
        float, Option("share of utterances that are normalised without their speaker", 0, 1)
    ] = 0.5


@dataclass(frozen=True)
class NeuralSchedule:
    epochs: Annotated[
        int | None, Option("passes over the speech; by default fewer, the more there is", 1)
    ] = None
    hour_epochs: Annotated[float, Option("what that default is for an hour of speech", 1)] = 24
    learning_rate: Annotated[float, Option("the largest step", 0, 1)] = 0.005
    batch_frames: Annotated[int, Option("frames in each step", 1, 1 << 20)] = 1200
    weight_decay: Annotated[float, Option("shrinking of weights", 0, 1)] = 0.1
    dropout: Annotated[float, Option("share of each block's outputs that is hidden", 0, 0.9)] = 0.1
    margin: Annotated[float, Option("head start of a rival for each frame that differs", 0, 10)] = (
        0.5
    )
    phone_weight: Annotated[float, Option("of the side loss on each frame's phone", 0, 100)] = 0.5
    attribute_weight: Annotated[float, Option("of that on each class of attributes", 0, 100)] = 0.1
    beam: Annotated[float, Option("for the sums over paths", 5)] = 15.0
    seed: Annotated[int, Option("for the first weights and all other chance", 0, 2**32)] = 0

    def epochs_for(self, hours: float) -> int:
        """Four times the speech gets half the passes."""
        wanted = round(self.hour_epochs / hours**0.5)
        return self.epochs or min(max(wanted, _FEWEST_EPOCHS), _MOST_EPOCHS)
