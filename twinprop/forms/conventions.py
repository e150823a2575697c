"""What people call things. These tables are data: add a name here, and nothing else changes."""

import re

from .signatures import Function

# The gradient of W, without regard to case or underscores.
GRADIENT_NAMES = (
    "d{}",
    "grad{}",
    "{}grad",
    "grads{}",
    "{}grads",
    "gradient{}",
    "{}gradient",
    "{}gradients",
    "g{}",
    "nabla{}",
    "delta{}",
    "{}delta",
    "{}diff",
    "dld{}",
    "djd{}",
    "ded{}",
    "dlossd{}",
)
# Where a layer keeps its weights, and where it keeps their gradients.
WEIGHT_HOLDERS = {"params", "parameters", "param", "data", "value", "val"}
GRADIENT_HOLDERS = {"grads", "gradients", "grad", "gradient", "dparams", "derivatives", "diff"}
# Where a layer whose passes return nothing leaves its output, and what it calls its input.
OUTPUT_NAMES = ("output", "outputs", "out", "y", "a", "Y", "A", "z", "Z")
INPUT_NAMES = ("inputs", "input", "x")

# A layer's two methods, the likeliest first, without regard to case or underscores.
_ENDINGS = ("", "s", "pass", "propagation", "propagate", "prop")
FORWARD_METHODS = (
    *(f"forward{ending}" for ending in _ENDINGS),
    *("feedforward", "fprop", "propagate", "call", "calculate"),
)
BACKWARD_METHODS = (
    *(f"{start}{ending}" for start in ("backward", "back") for ending in _ENDINGS),
    *("bprop", "gradient", "derivative", "grad"),
)

# What backward takes, by the names of its parameters. The first role that matches holds.
ROLES = {
    "rate": re.compile(r"lr|(learn(ing)?)?rate|eta|alpha|stepsize"),
    "training": re.compile(r"(is)?train(ing)?(mode|flag|flg)?"),
    "cache": re.compile(r".*caches?|saved|ctx|context|memory|residuals"),
    "input": re.compile(r"[xz]|inputs?|inp|data|inputdata|aprev"),
    "output": re.compile(r"[yao]|out|outputs?|activations?"),
    "upstream": re.compile(
        r"up(stream)?.*|.*(grad|delta|diff|err).*|g[yzo]?|(next)?d(?!im|ata|rop).+"
    ),
}
# A rate in some courses, and the upstream gradient in others.
RATE_OR_UPSTREAM = {"eta"}
# An argument of a loss that usually gets no gradient.
TARGET = re.compile(r"[yt]|[yt]?(true|truth|actual|targets?|labels?|real|expected)y?")


def plain(name: object) -> str:
    return str(name).lower().replace("_", "")


def gradient_names(name: object) -> list[str]:
    return [pattern.format(plain(name)) for pattern in GRADIENT_NAMES]


def is_target(name: object) -> bool:
    return bool(TARGET.fullmatch(plain(name)))


def role_of(name: object) -> str | None:
    return next((role for role, names in ROLES.items() if names.fullmatch(plain(name))), None)


def method(layer: object, names: tuple[str, ...]) -> Function | None:
    own = sorted(dir(layer), key=lambda name: not name.endswith("__") and name.startswith("_"))
    spellings = [(plain(name), name) for name in own]
    found = (getattr(layer, name, None) for wanted in names for p, name in spellings if p == wanted)
    return next(filter(callable, found), None)
