"""The exact solvers behind `ldos`, and the choice among them."""
