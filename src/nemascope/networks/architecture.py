"""The description of a classifier, free of torch so that parameters are checked quickly."""

from dataclasses import dataclass
from typing import Literal

from nemascope.errors import require


@dataclass(frozen=True)
class Architecture:
    """A multilayer perceptron on square images."""

    inputs: Literal["pixels", "spectrum"]
    """Standardised pixels into sigmoids, as in the paper, or the symmetry-aware variant."""
    hidden: tuple[int, ...]
    size: int = 16
    """The side of an image, in pixels."""

    def __post_init__(self) -> None:
        require(all(width > 0 for width in self.hidden), "hidden widths must be positive")
        require(self.size >= 4, "size must be at least 4")
