import dataclasses
import pickle

import numpy as np
import pytest

from nemascope.errors import InputError
from nemascope.simulation import LatticeBatch, SquareLattice, ldos, resolve_device

NEAREST = {(1, 0): 1.0, (0, 1): 1.2}


def lattice(**changes):
    return SquareLattice(**{"size": 4, "hoppings": NEAREST, "mu": 0.3, **changes})


def batch(**changes):
    fields = {
        "size": (4, 3),
        "bonds": [(1, 0), (0, 1)],
        "hoppings": [[1.0, 1.2], [0.9, 1.1], [1.3, 0.7]],
        "mu": [0.1, 0.2, 0.3],
        "impurities": [[[1, 2, 0, 0, value], [0, 0, 0, 0, 0]] for value in (0.5, 0.0, -0.5)],
    }
    return LatticeBatch(**{**fields, **changes})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"size": 0}, "at least 1"),
        ({"size": (4, -1)}, "at least 1"),
        ({"size": True}, "size"),
        ({"size": 4.5}, "whole number"),
        ({"size": "16"}, "whole number"),
        ({"size": (4, 4, 4)}, "pair"),
        ({"size": 10**6}, "limit"),
        ({"size": 1024, "hoppings": {(dx, 1): 1.0 for dx in range(40)}}, "bonds is past the limit"),
        ({"hoppings": [1.0]}, "map bonds"),
        ({"hoppings": {(0, 0): 1.0}}, "not a bond"),
        ({"hoppings": {(0.5, 0): 1.0}}, "whole numbers"),
        ({"hoppings": {1: 1.0}}, "pair"),
        ({"hoppings": {(1, 0): np.nan}}, "finite"),
        ({"hoppings": {(1, 0): 1j}}, "real numbers"),
        ({"mu": np.inf}, "finite"),
        ({"mu": "1"}, "real numbers"),
        ({"mu": [1, 2]}, "single number"),
        ({"impurities": [[4, 0, 0, 0, 1]]}, r"\(4, 0\) lies outside"),
        ({"impurities": [[0, -1, 0, 0, 1]]}, "outside"),
        ({"impurities": [[0.5, 0, 0, 0, 1]]}, "whole numbers"),
        ({"impurities": [[0, 0, 1e30, 0, 1]]}, "whole numbers"),
        ({"impurities": [[0, 0, 0, 0, np.nan]]}, "finite"),
        ({"impurities": [[0, 0, 1]]}, "rows"),
        ({"impurities": [[0, 0, 0, 0, 1], [0, 0]]}, "regular"),
        ({"boundary": "closed"}, "'periodic' or 'open'"),
    ],
)
def test_a_bad_model_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        lattice(**changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hoppings": np.ones((3, 3))}, "hoppings must have shape"),
        ({"mu": [0.1]}, "mu must have shape"),
        ({"impurities": np.zeros((2, 1, 5))}, "impurities must have shape"),
        ({"impurities": np.tile([0, 3, 0, 0, 1], (3, 1, 1))}, "outside"),
    ],
)
def test_a_bad_batch_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        batch(**changes)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (lattice(), {"broadening": 0}, "positive"),
        (lattice(), {"broadening": -1e-3}, "positive"),
        (lattice(), {"broadening": np.nan}, "finite"),
        (lattice(), {"energy": np.inf}, "finite"),
        (lattice(), {"energy": []}, "at least one"),
        (lattice(), {"energy": [[0, 1]]}, "flat"),
        (lattice(), {"device": "gpu"}, "'auto', 'cpu' or 'cuda'"),
        ([], {}, "empty"),
        (None, {}, "NoneType"),
        ([lattice(), 3], {}, "int"),
        ([lattice(), lattice(size=5)], {}, "one size"),
        (lattice(size=1024), {"energy": np.zeros(5000)}, "fewer at a time"),
    ],
)
def test_a_bad_request_is_refused(models, options, message):
    with pytest.raises(InputError, match=message):
        ldos(models, **options)


@pytest.mark.skipif(resolve_device() == "cuda", reason="there is a GPU")
def test_cuda_without_a_gpu_is_a_clear_error():
    with pytest.raises(InputError, match="needs an NVIDIA GPU and CuPy"):
        ldos(lattice(), device="cuda")


def test_a_model_keeps_its_own_copy_of_the_input():
    hoppings, rows = dict(NEAREST), np.array([[1, 1, 0, 0, 0.5]])
    model = lattice(hoppings=hoppings, impurities=rows)
    hoppings[1, 0], rows[0, 4] = 9.0, 9.0
    assert model.hoppings == NEAREST
    assert model.impurities[0, 4] == 0.5


def test_a_model_can_be_varied_and_sent_to_a_worker():
    model = pickle.loads(pickle.dumps(dataclasses.replace(lattice(), mu=0.7)))
    assert (model.mu, model.hoppings, model.extent) == (0.7, NEAREST, (4, 4))


def test_parts_of_a_batch_give_the_same_maps():
    models = batch()
    maps = ldos(models, broadening=0.1)
    assert len(models) == 3
    np.testing.assert_allclose(ldos(models[1:], broadening=0.1), maps[1:])
    np.testing.assert_allclose(ldos(models[[2, 0]], broadening=0.1), maps[[2, 0]])
    np.testing.assert_allclose(ldos(models[-1], broadening=0.1), maps[-1])
    np.testing.assert_allclose(ldos(LatticeBatch.from_models(list(models)), broadening=0.1), maps)
    assert ldos(models[:0]).shape == (0, 3, 4)


def test_shapes():
    model = lattice(size=(5, 3))
    assert ldos(model).shape == (3, 5)
    assert ldos(model, energy=[0.1]).shape == (1, 3, 5)
    assert ldos([model]).shape == (1, 3, 5)
    assert ldos((model for _ in range(4)), energy=[0, 1]).shape == (4, 2, 3, 5)
