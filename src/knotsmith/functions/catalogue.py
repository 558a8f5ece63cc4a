"""The named functions. Each is one formula over the primitives, so floats, balls and proofs cannot drift apart."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from knotsmith.functions.primitives import PRIMITIVES


@dataclass(frozen=True)
class Definition:
    formula: str
    # The parameters after x, in the order that positional arguments take. One without a default has None.
    defaults: Mapping[str, float | None] = field(default_factory=dict)
    # Set where PyTorch gives the same positions another meaning.
    keywords_only: bool = False


_SHIFT = {"gain": 1.0, "center": 0.0}

CATALOGUE = {
    "sigmoid": Definition("logistic(gain*(x - center))", _SHIFT),
    "bipolar_sigmoid": Definition("tanh(gain*(x - center)/2)", _SHIFT),
    "tanh": Definition("tanh(gain*(x - center))", _SHIFT),
    "linear": Definition("gain*(x - center)", _SHIFT, keywords_only=True),
    "linear_threshold": Definition("min(max(gain*(x - center), 0), 1)", _SHIFT),
    "hard_clip": Definition("min(max(x, low), high)", {"low": -1.0, "high": 1.0}),
    "step": Definition("x >= center", {"center": 0.0}),
    "gaussian": Definition("exp(-((x - center)/sigma)**2/2)", {"sigma": 1.0, "center": 0.0}),
    "relu": Definition("max(x, 0)"),
    "relu6": Definition("min(max(x, 0), 6)"),
    "leaky_relu": Definition("max(x, 0) + slope*min(x, 0)", {"slope": 0.01}),
    "elu": Definition("max(x, 0) + alpha*expm1(min(x, 0))", {"alpha": 1.0}),
    "celu": Definition("max(x, 0) + alpha*expm1(min(x, 0)/alpha)", {"alpha": 1.0}),
    "selu": Definition("scale*elu(x, alpha)", {"alpha": 1.6732632423543772, "scale": 1.0507009873554805}),
    "gelu": Definition("x*erfc(-x/sqrt(2))/2"),
    "gelu_tanh": Definition("x*logistic(sqrt(8/pi)*(x + 0.044715*x**3))"),
    "quick_gelu": Definition("x*logistic(1.702*x)"),
    "silu": Definition("x*logistic(beta*x)", {"beta": 1.0}),
    "mish": Definition("x*tanh(log1pexp(x))"),
    "softplus": Definition("x if beta*x > threshold else log1pexp(beta*x)/beta", {"beta": 1.0, "threshold": math.inf}),
    "log_sigmoid": Definition("-log1pexp(-x)"),
    "softsign": Definition("x/(1 + abs(x))"),
    "hardsigmoid": Definition("relu6(x + 3)/6"),
    "hardswish": Definition("x*hardsigmoid(x)"),
    "exp": Definition("exp(x)"),
    "log": Definition("log(x)"),
    "reciprocal": Definition("1/x"),
    "sqrt": Definition("sqrt(x)"),
    "rsqrt": Definition("1/sqrt(x)"),
}

# The usual mathematical functions, which formulas have beside the catalogue.
MATHEMATICS = {name: Definition(f"{name}(x)") for name in (*PRIMITIVES, "abs", "floor")} | {
    "tan": Definition("sin(x)/cos(x)"),
    "sinh": Definition("(expm1(x) - expm1(-x))/2"),
    "cosh": Definition("(exp(x) + exp(-x))/2"),
    "sech": Definition("1/cosh(x)"),
    "exp2": Definition("2**x"),
    "cbrt": Definition("sign(x)*abs(x)**(1/3)"),
    "square": Definition("x**2"),
    "sign": Definition("(x > 0) - (x < 0)"),
    "ceil": Definition("-floor(-x)"),
}

# These, like every other name that PyTorch or NumPy has, take the arguments that they take there.
BORROWED = {
    "clamp": Definition("min(max(x, low), high)", {"low": -math.inf, "high": math.inf}),
    "clamp_min": Definition("max(x, low)", {"low": None}),
    "clamp_max": Definition("min(x, high)", {"high": None}),
    "heaviside": Definition("1 if x > 0 else 0 if x < 0 else value", {"value": 1.0}),
    "threshold": Definition("x if x > threshold else value", {"threshold": None, "value": None}),
    "hardshrink": Definition("x if abs(x) > lambd else 0", {"lambd": 0.5}),
    "softshrink": Definition("max(x - lambd, 0) + min(x + lambd, 0)", {"lambd": 0.5}),
    "tanhshrink": Definition("x - tanh(x)"),
    "prelu": Definition("leaky_relu(x, weight)", {"weight": None}),
    "logit": Definition("log(x) - log1p(-x)"),
    "trunc": Definition("floor(x) if x >= 0 else ceil(x)"),
    "hypot": Definition("sqrt(x**2 + other**2)", {"other": None}),
    "logaddexp": Definition("other + log1pexp(x - other)", {"other": None}),
}
FUNCTIONS = MATHEMATICS | BORROWED | CATALOGUE

# Other libraries' names for our parameters.
KEYWORD_ALIASES = {
    alias: parameter
    for parameter, aliases in {
        "x": "input",
        "slope": "negative_slope",
        "center": "centre",
        "low": "min min_val a_min",
        "high": "max max_val a_max",
        "value": "values",
    }.items()
    for alias in aliases.split()
}

_ALIASES = {
    "sigmoid": "logistic expit logsig",
    "bipolar_sigmoid": "bipolar",
    "tanh": "tansig",
    "linear": "identity",
    "linear_threshold": "satlin",
    "hard_clip": "hardtanh satlins",
    "clamp": "clip",
    "step": "hardlimiter hardlim",
    "gaussian": "gauss",
    "leaky_relu": "lrelu",
    "gelu": "geluerf geluexact",
    "gelu_tanh": "gelunew geluapprox gelupytorchtanh",
    "silu": "swish",
    "hardswish": "hswish",
    "hardsigmoid": "hsigmoid",
    "log": "ln",
    "reciprocal": "recip inv",
    "rsqrt": "invsqrt",
    "abs": "fabs absolute",
    "sign": "sgn",
    "trunc": "fix",
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
_SPELLINGS = {name.replace("_", ""): name for name in FUNCTIONS} | {
    alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()
}


def canonical_name(word: str) -> str | None:
    """The function that a word names, whatever its case, hyphens or spaces; None if there is none."""
    word = word.strip().lower()
    return _SPELLINGS.get(re.sub("[-_ ]", "", word)) if re.fullmatch(r"[a-z]\w*([- ]\w+)*", word) else None
