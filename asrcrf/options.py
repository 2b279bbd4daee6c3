"""What a declaration says about an option besides its type and default."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Option:
    """Used as `Annotated[int, Option("help text", minimum=1)]`. The limits are inclusive."""

    help: str
    minimum: float | None = None
    maximum: float | None = None
