"""Choose the loss by which an update is judged."""

from typing import NamedTuple

from ..thresholds import CLEAR, FITS
from .losses import SQUARED_ERROR, Fit, Loss, Slopes, fit, likeness
from .study import Study


class Choice(NamedTuple):
    loss: Loss
    sign: float  # -1 for a likelihood, which is meant to rise
    fit: Fit
    is_own: bool  # whether the program computes it
    descended: Loss | None = None  # another loss, which the update descends exactly
    is_shared_out: bool = False  # whether some arrays descend a loss of other outputs, as in a GAN


def choose(study: Study, claims: Slopes) -> Choice | None:
    tolerance = max(FITS, CLEAR * study.step.eps**0.5)

    def fitted(wanted: Slopes, loss: Loss, may_decay: bool = True) -> Fit:
        return fit(wanted, loss.slopes, study.sizes, tolerance, may_decay)

    fits = {loss: fitted(claims, loss) for loss in study.losses}
    for loss, found in fits.items():
        # A decay that takes the whole weight in one step is an = that stands for +=.
        if not study.update.squares and any(abs(d - 1) < tolerance for d in found.decays.values()):
            fits[loss] = fitted(claims, loss, may_decay=False)
    usual = [loss for loss in study.losses if loss.outputs is not None]
    implied = max(
        usual, key=lambda u: (fits[u].score, round(likeness(claims, u.slopes), 6)), default=None
    )

    # An own number counts if it is a usual loss of the same outputs, or if the update follows it.
    own: dict[Loss, Choice] = {}
    penalised: list[Choice] = []
    rivals = [u for u in usual if implied and u.shares_outputs(implied)]
    rivals.sort(key=lambda u: fits[u].score, reverse=True)
    for loss in study.losses:
        if loss.outputs is not None:
            continue
        likes = ((u, fitted(loss.slopes, u)) for u in rivals)
        kind, like = next(((u, like) for u, like in likes if like.is_complete), (None, None))
        if kind and like and like.has_decay:
            loss.words = f"{kind.words} with its penalty"
            sign = 1 if like.rate > 0 else -1
            penalised.append(Choice(loss, sign, fitted(claims, loss, may_decay=False), True))
        elif kind:
            own[loss] = Choice(kind, 1, fits[kind], True)
        elif fits[loss].rates and not study.feeds_update(loss.site, loss.first):
            sign = 1 if loss.value > 0 or (loss.is_named and fits[loss].rate > 0) else -1
            if loss.is_named or sign * fits[loss].rate > 0:
                own[loss] = Choice(loss, sign, fits[loss], True)

    named = [loss for loss in reversed(study.losses) if loss.is_named and loss.value > 0]
    if not any(choice.fit.is_complete for choice in own.values()):
        # One term, or one time step's loss, must not pass for the whole just by fitting a slip.
        parts = study.parts_among(list(dict.fromkeys([*own, *named])))
        kinds = {own[part].loss for part in parts & own.keys()}
        parts |= {loss for loss, choice in own.items() if choice.loss in kinds}  # These are copies.
        if own.keys() - parts or not any(found.rates for found in fits.values()):
            own = {loss: choice for loss, choice in own.items() if loss not in parts}
            named = [loss for loss in named if loss not in parts]

    if own or penalised:
        choice = max(
            reversed(penalised or list(own.values())),
            key=lambda c: (c.fit.score, not c.fit.has_decay, c.loss.outputs is not None),
        )
    else:
        named = [loss for loss in named if not study.feeds_update(loss.site, loss.first)]
        fitting = [implied] if implied and fits[implied].rates else []
        # These two kinds are the program's own, though the update does not follow them.
        entropies = [loss for loss in named if study.is_cross_entropy(loss, implied)]
        of_errors = []
        if implied and fits[implied].is_complete:
            of_errors = [loss for loss in named if loss.is_single and study.outgrows(loss, rivals)]
        if entropies and implied and implied.kind == SQUARED_ERROR:
            fitting = []  # The program computes one loss, and descends another.
        guesses = of_errors or fitting or entropies or [*usual, *named]
        if not guesses:
            return None
        guess = max(guesses, key=lambda loss: round(likeness(claims, loss.slopes), 6))
        choice = Choice(guess, 1, fits[guess], guess in (*of_errors, *entropies))
    if choice.fit.is_complete:
        return choice
    if implied and fits[implied].is_complete and implied is not choice.loss:
        return choice._replace(descended=implied)
    # A part of the loss, such as the last sample's, is no other model's loss.
    others = [loss for loss in study.losses if loss.is_named and loss.is_single]
    others = [loss for loss in others if fits[loss].rates.keys().isdisjoint(choice.fit.rates)]
    apart = {name for name, slopes in choice.loss.slopes.items() if not slopes.any()}
    explained = set(choice.fit.rates).union(
        *(fits[loss].rates for loss in others), *(apart & set(fits[loss].rates) for loss in usual)
    )
    return choice._replace(is_shared_out=explained == set(claims) != set(choice.fit.rates))
