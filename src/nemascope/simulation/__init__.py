"""Tight-binding models on the square lattice, and their local density of states."""

from .device import resolve_device
from .lattice import LatticeBatch, SquareLattice
from .solve import ldos

__all__ = ["LatticeBatch", "SquareLattice", "ldos", "resolve_device"]
