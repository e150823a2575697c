"""What people call things. Behaviour decides what a value is. These names only order the trials,
and say whom to accuse when nothing agrees. Case and underscores do not count.
"""

import re
from typing import Literal

from ..objects.signatures import Function

# What a backward pass may be given.
type Role = Literal[
    "upstream",  # the gradient of the loss by the layer's output
    "input",
    "output",
    "cache",  # a further result of the forward pass
    "kept output",  # what a loss holds beside its result, such as the softmax of its inputs
    "gradients",  # an empty dict to fill
    "rate",
    "training",
    "default",  # a setting that the forward pass has a default for
    "0",  # a setting that is switched off, such as a momentum or a penalty
    "1",  # a count, such as that of steps
]

# The gradient of W.
BEFORE = ("d", "grad", "grads", "gradient", "g", "nabla", "delta", "dld", "djd", "ded", "dlossd")
AFTER = ("grad", "grads", "gradient", "gradients", "delta", "diff")
GRADIENT = re.compile(
    r"up(stream)?.*|.*(grad|delta|diff|err).*|g[yzo]?|(next)?d(?!im|ata|rop|ecay).*"
)
# Where a layer keeps its weights, and where it keeps their gradients.
WEIGHT_HOLDERS = {"params", "parameters", "param", "data", "value", "val"}
GRADIENT_HOLDERS = {"grads", "gradients", "grad", "gradient", "dparams", "derivatives", "diff"}
# Where a layer whose passes return nothing leaves its output, and what it calls its input.
OUTPUT_NAMES = ("output", "outputs", "out", "y", "a", "Y", "A", "z", "Z")
INPUT_NAMES = ("inputs", "input", "x")

# A weight is expected to get a gradient, and a setting is not.
WEIGHT = re.compile(
    r"[wbuvk]\d*|w[a-z]{1,2}|gamma|beta|theta\d*|.*(weight|bias|kernel|filter)(e?s)?\d*"
)
# These name nothing else, where u, v or beta may be a state or a setting.
PLAIN_WEIGHT = re.compile(r"([wb]|theta|(weight|bias|kernel|filter)(e?s)?)\d*")
SETTING = re.compile(
    r"l[r12]|lam.*|lmb.*|wd|c|dt|reg.*|eps.*|alpha|eta|tau|temp.*|margin|keep.*|drop.*|tol.*"
    r"|.*(rate|decay|momentum|penalty|smoothing)"
)
# The arguments of a loss. Of two that could get its gradient, the targets are the less likely.
TARGET = re.compile(r".*(true|truth|actual|target|label|real|expected|desired|onehot).*|t|gt")
PREDICTION = re.compile(r".*(pred|hat|logit|prob|score|out).*")
PREDICTIONS, UNKNOWN, PLAIN_Y, TARGETS = range(4)

# A layer's methods, the likeliest first.
_ENDING = r"(s|pass|propagation|propagate|prop)?"
FORWARD_METHODS = (
    f"forward{_ENDING}|feedforward|fprop|fwd|propagate",
    r"call|calculate",
    r"(?!.*back).*forward.*",
    r"compute|activate|activation|function|func|evaluate|apply|loss|cost|f",
)
BACKWARD_METHODS = (
    f"back(ward)?{_ENDING}|bprop|bwd",
    r"gradient|derivative|grad",
    r".*back(ward|prop).*",
    r".*(derivative|prime|deriv)|(compute|calc(ulate)?|loss|cost)grad(ient)?s?|df",
)
SLOPE_METHOD = re.compile(r".*(derivative|prime|deriv|gradient)")
# Methods that a training loop may call between one pass and the next.
CLEARING_METHODS = (r"(zero|clear|flush|reset)(grad.*|cache.*|state.*)?",)
UPDATING_METHODS = (r".*(update|step|optimi[sz]e|apply|descen).*",)

# What backward takes, by the names of its parameters. The first role that matches holds.
ROLES: frozendict[Role, re.Pattern[str]] = frozendict(
    {
        "rate": re.compile(r"lr|(learn(ing)?|l)?rate|eta|alpha|stepsize"),
        "training": re.compile(r"(is)?train(ing)?(mode|flag|flg)?"),
        "cache": re.compile(r".*caches?|saved|ctx|context|memory|residuals"),
        "input": re.compile(r"[xz]|inputs?|inp|data|inputdata|aprev"),
        "output": re.compile(r"[yao]|out|outputs?|activations?"),
        "upstream": GRADIENT,
    }
)


def plain(name: object) -> str:
    return str(name).lower().replace("_", "")


def is_called(pattern: re.Pattern[str], name: object) -> bool:
    return bool(pattern.fullmatch(plain(name)))


def gradient_names(name: str) -> list[str]:
    return [*(start + name for start in BEFORE), *(name + end for end in AFTER)]


def likeness_to_targets(name: object) -> int:
    """Rank an argument of a loss by its name."""
    if is_called(TARGET, name):
        return TARGETS
    if plain(name) == "y":
        return PLAIN_Y
    return PREDICTIONS if is_called(PREDICTION, name) else UNKNOWN


def role_of(name: object) -> Role | None:
    return next((role for role, names in ROLES.items() if is_called(names, name)), None)


def methods(layer: object, patterns: tuple[str, ...]) -> list[Function]:
    """Return the layer's methods that have such names, the likeliest first."""
    own = sorted(dir(layer), key=lambda name: not name.endswith("__") and name.startswith("_"))
    names = (name for pattern in patterns for name in own if re.fullmatch(pattern, plain(name)))
    found = (getattr(layer, name, None) for name in dict.fromkeys(names))
    return [method for method in found if callable(method)]
