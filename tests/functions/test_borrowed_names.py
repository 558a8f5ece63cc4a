"""A name that PyTorch or NumPy has means what it means there, with the same arguments."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

import knotsmith as ks
from knotsmith.functions import as_target
from knotsmith.functions.catalogue import FUNCTIONS, canonical_name

X = np.r_[np.arange(-4, 4.25, 0.25), 0.3, -0.7, 6.5, 15]
LIBRARIES = {"np": np, "torch": torch, "torch.special": torch.special, "torch.nn.functional": functional}
# Every name in a library that we also accept, so that a new function or alias is checked too.
SHARED = [
    (prefix, name)
    for prefix, library in LIBRARIES.items()
    for name in dir(library)
    if name.islower() and not name.endswith("_") and canonical_name(name) and callable(getattr(library, name))
]
KEYWORDS = "min max a_min a_max min_val max_val alpha beta threshold value values negative_slope lambd other eps weight"
CALLS = [
    *(((0.5, 2.5, 1.5)[:count], {}) for count in range(4)),
    ((None, 0.5), {}),
    ((0.5, None), {}),
    ((2.5, 0.5), {}),
    ((False,), {}),
    ((), {"inplace": True}),
    ((), {"approximate": "tanh"}),
    ((), {"approximate": "none"}),
    *(((), {word: 0.5}) for word in KEYWORDS.split()),
    *(((), {first: 0.5, second: 2.5}) for first, second in itertools.pairwise(KEYWORDS.split())),
]


def library_values(prefix, name, arguments, keywords):
    """None if the library refuses the call, or does something else than map each element."""
    function = getattr(LIBRARIES[prefix], name)
    # Some of torch's functions want their numbers as tensors.
    for wrap in (float, lambda number: torch.tensor(number, dtype=torch.float64)):
        x = X.copy() if prefix == "np" else torch.tensor(X)
        numbers = [wrap(a) if isinstance(a, float) else a for a in (*arguments, *keywords.values())]
        try:
            with np.errstate(all="ignore"):
                y = function(
                    x, *numbers[: len(arguments)], **dict(zip(keywords, numbers[len(arguments) :], strict=True))
                )
        except (TypeError, ValueError, RuntimeError):
            continue
        return np.asarray(y) if np.shape(y) == X.shape else None
    return None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("prefix", "name"), SHARED)
def test_a_call_that_both_accept_has_the_same_values(prefix, name):
    agreed = accepted = 0
    for arguments, keywords in CALLS:
        if (expected := library_values(prefix, name, arguments, keywords)) is None:
            continue
        if name in ("selu", "silu") and arguments == (0.5,):  # There it is the flag `inplace`, and no number.
            continue
        accepted += 1
        text = ", ".join(["x", *map(repr, arguments), *(f"{word}={value!r}" for word, value in keywords.items())])
        try:
            target = as_target(f"{prefix}.{name}({text})")
        except ks.InputError:
            continue
        # PyTorch's softplus turns linear at 20, and its hardsigmoid has float32 constants.
        np.testing.assert_allclose(target(X), expected, rtol=1e-7, atol=1e-12, err_msg=text)
        agreed += 1
    assert agreed or not accepted


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("clamp(x, min=0)", np.maximum(X, 0)),
        ("clip(x, 0)", np.maximum(X, 0)),
        ("np.clip(x, -np.inf, 2)", np.minimum(X, 2)),
        ("clip(x, None, a_max=2)", np.minimum(X, 2)),
        ("heaviside(x, 0.5)", np.heaviside(X, 0.5)),
        ("F.hardtanh(x, min_val=-2, max_val=3)", np.clip(X, -2, 3)),
        ("F.softplus(x, 2, 1)", np.where(2 * X > 1, X, np.logaddexp(0, 2 * X) / 2)),
        ("F.gelu(x, approximate='tanh')", functional.gelu(torch.tensor(X), approximate="tanh")),
        ("nn.functional.leaky_relu(x, negative_slope=0.2, inplace=True)", np.maximum(X, 0.2 * X)),
        ("threshold(x, 1, -2)", np.where(X > 1, X, -2)),
    ],
)
def test_the_usual_calls_are_accepted(formula, expected):
    np.testing.assert_allclose(as_target(formula)(X), expected, atol=1e-14)


@pytest.mark.parametrize(
    ("formula", "hint"),
    [
        ("clip", "hard_clip"),
        ("clamp(x, None, None)", "min=0"),
        ("linear(x, 2, 1)", "gain=1"),
        ("silu(x, False)", "beta=1"),
        ("threshold(x, 1)", "threshold, value"),
        ("x + inf", "limit"),
    ],
)
def test_a_call_that_could_be_misread_is_refused(formula, hint):
    with pytest.raises(ks.InputError, match=hint):
        as_target(formula)


def test_the_libraries_are_really_searched():
    assert len({canonical_name(name) for _, name in SHARED}) > 0.7 * len(FUNCTIONS)
