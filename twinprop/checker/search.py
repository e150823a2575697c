"""Gather evidence on one array that a glance did not settle."""

import math
from collections.abc import Iterable

import numpy as np

from ..thresholds import FEW, FINE, FLAW, MODEST, RESIDUE, SHARP, SIGMAS
from .evidence import Evidence, Probe, take
from .places import places
from .probes import Prober
from .problem import Index, Vector, norm, rms, signed

SAMPLE = 8  # entries of a larger array that show the pattern of an error
ATTEMPTS = 8  # failures that are tried before giving up on confirming one


class Search:
    """Adds probes to `evidence` until they support a verdict. It may be cut off at any call."""

    def __init__(self, prober: Prober, evidence: Evidence, around: Vector, effect: float) -> None:
        self.prober, self.evidence = prober, evidence
        self.around = around  # the claim just beside the point
        self.effect = effect  # how far all the arrays together are claimed to move the loss

    def run(self, every_entry: bool) -> None:
        evidence = self.evidence
        for _ in range(ATTEMPTS // 2):
            # Each round begins afresh, because the last found more noise than was thought.
            evidence.probes, noise = [], self.prober.noise
            self._measure(list(evidence.nonfinite)[:SAMPLE])
            self._survey(every_entry)
            for look in (self._chase, self._integrate, self._sharpen, self._chase):
                if not (evidence.confirmed or self.prober.noise > noise):
                    look()
                    self._confirm()
            if self.prober.noise == noise:
                break
        if not evidence.flawed and not evidence.is_sharp():
            evidence.unused = self._is_unused()
        if evidence.confirmed:
            self._locate()
        elif evidence.flawed:
            evidence.tied = self._is_tie()
        evidence.finished = True

    def _measure(self, entries: Iterable[int | np.integer]) -> None:
        known = self.evidence.measured()
        for i in dict.fromkeys(map(int, entries)):
            if i not in known:
                self.evidence.probes.append(self.prober.entry(i))

    def _survey(self, every_entry: bool) -> None:
        prober, evidence = self.prober, self.evidence
        self._measure([prober.size.argmax()])
        if every_entry or evidence.size <= 2:
            for start in range(0, evidence.size, block := evidence.size // 100 + 1):
                self._measure(prober.all[start : start + block])
        if evidence.size == 1:
            return
        usable = np.delete(prober.all, list(evidence.nonfinite))
        evidence.probes += prober.cover(usable, climb=True)[0] if usable.size else ()
        if evidence.flawed:
            self._avoid_flaws(usable)
        elif not evidence.is_sharp() and (at := np.flatnonzero(prober.claim)).size:
            evidence.probes.append(prober.probe(at, prober.step * prober.aligned(at) / SIGMAS))

    def _avoid_flaws(self, usable: Index) -> None:
        """Judge the entries that no kink, jump or edge touches."""
        prober, evidence = self.prober, self.evidence
        # On a kink the claim at the point need not be that of any one side.
        evidence.blur += np.abs(prober.claim - self.around)
        if evidence.size <= FEW:
            self._measure(usable)
            return
        touched = (evidence.blur > FINE * prober.size + prober.bar / prober.scale)[usable]
        touched |= prober.point[usable] == 0
        self._measure(prober.rng.permutation(usable[touched])[:SAMPLE])
        clear = usable[~touched]
        probes = prober.cover(clear, climb=True)[0] if clear.size else []
        if any(probe.slope.flaw for probe in probes):
            probes = [
                prober.direction(part) for part in np.array_split(clear, min(len(clear), FEW))
            ]
        evidence.probes += probes

    def _chase(self) -> None:
        """Follow directions that disagree down to entries."""
        evidence = self.evidence
        suspects = [p for p in evidence.probes if p.disagrees and not p.is_entry]
        if suspects or evidence.failing():
            self._sample()
        for suspect in sorted(suspects, key=lambda p: p.bar / p.gap)[:2]:
            if not any(probe.is_entry for probe in evidence.grossly_failing()):
                self._measure(self._bisect(suspect))

    def _sample(self) -> None:
        prober = self.prober
        if self.evidence.size <= FEW:
            self._measure(prober.all)
        elif len(self.evidence.entries) < SAMPLE:
            for pool in (np.flatnonzero(prober.claim), prober.all):
                self._measure(prober.rng.choice(pool, min(len(pool), SAMPLE // 2), replace=False))

    def _bisect(self, probe: Probe) -> list[int]:
        """Follow the larger gap down to one entry, unless it fades into the noise."""
        prober, at, weights, step = self.prober, probe.at, probe.weights, probe.slope.step
        gap = probe.slope.value - probe.claimed
        plain = probe.gap > 100 * (probe.bar + probe.slope.bend)  # one central difference will do
        while len(at) > 1:
            halves = list(zip(np.array_split(at, 2), np.array_split(weights, 2), strict=True))
            if plain:
                line = prober.line(*halves[0])
                slope = (line(step) - line(-step)) / (2 * step)
            else:
                slope = prober.probe(*halves[0]).slope.value
            first = slope - float(prober.claim[halves[0][0]] @ halves[0][1])
            (at, weights), gap = (
                (halves[0], first) if abs(first) > abs(gap - first) else (halves[1], gap - first)
            )
            if not abs(gap) > probe.bar / 2:
                return []
        return [int(at[0])]

    def _integrate(self) -> None:
        """Where kinks and noise leave no good step between them, use the integral test."""
        prober, evidence = self.prober, self.evidence
        if (
            not prober.is_coarse
            or not prober.claim.any()
            or (evidence.is_sharp() and not evidence.flawed)
        ):
            return
        if evidence.size <= FEW and evidence.flawed:
            return
        at = np.flatnonzero(prober.claim)
        random = prober.scale * signed(prober.rng, evidence.size)
        for where, weights, share in (at, prober.aligned(at), FINE), (prober.all, random, SHARP):
            terms = take(prober.claim, where) * weights
            rise = max(abs(terms.sum()), norm(terms))
            reach = min(SIGMAS**2 * prober.noise / share / rise, 1)
            for length, pieces in (reach, 1), (reach, 4), (reach / 3, 12):
                if probe := prober.integral(where, weights, self.around, length, 12, pieces):
                    evidence.probes.append(probe)
                if not probe or probe.bar < 3 * share * rise:
                    break
        # Such noise cannot tell a kink nearby from one at the point, and the segments cross both.
        if evidence.is_sharp():
            evidence.probes = [p for p in evidence.probes if p.slope.flaw != "kink"]

    def _sharpen(self) -> None:
        """Measure on their own, or in small groups, the entries that directions left blunt."""
        prober, evidence = self.prober, self.evidence
        typical = np.median(prober.size[prober.size > 0]) if prober.claim.any() else np.inf

        def blunt() -> Index:
            hidden = evidence.resolution()
            fine = evidence.size <= FEW or not prober.is_coarse
            return np.flatnonzero((fine & prober.blunt(hidden)) | (hidden > typical / 3))

        is_small = evidence.size <= MODEST
        settled = evidence.flawed or evidence.is_sharp() or evidence.is_stationary()
        if len(left := blunt()) > 2 * FEW and (is_small or not settled):
            evidence.probes += [prober.direction(part) for part in np.array_split(left, FEW)]
            left = blunt()
        if is_small or len(left) <= FEW:
            self._measure(left)

    def _confirm(self) -> None:
        """Accuse only if a failure outlasts fresh noise, other steps and the integral test."""
        prober, evidence = self.prober, self.evidence
        for _ in range(ATTEMPTS):
            if not (failing := evidence.grossly_failing() or evidence.failing()):
                return
            first = failing[0]
            noise = prober.noise_along(first)
            if noise > 3 * prober.noise and FLAW * noise > first.gap * first.slope.step:
                prober.noise = 2 * noise  # one window may well put it too low
                return
            again = self._repeat(first)
            evidence.probes = [again if probe is first else probe for probe in evidence.probes]
            if any(probe is again for probe in evidence.failing()):
                evidence.confirmed = True
                return

    def _repeat(self, first: Probe) -> Probe:
        """Return the probe that stands once `first` has been measured by other means."""
        prober, at, weights = self.prober, first.at, first.weights
        again = prober.probe(at, weights * first.slope.step * 9 / 1.7)
        step = first.slope.step * 9 / 1.7
        doubt = 3 * abs(again.slope.value - first.slope.value * step) * again.disagrees
        if first.slope.bend or again.bar < 3 * first.bar * step:
            again = again._replace(bar=max(again.bar, doubt))
            if not again.disagrees:
                return again
        else:  # the integral test saw more than differences can
            again = first
        # A difference is the mean slope over its step, which kinks can set apart from the claim.
        shortest = min(FLAW * prober.noise / again.gap, again.slope.step)
        check = again
        for panels, reach in (6, math.sqrt(shortest * again.slope.step)), (24, again.slope.step):
            check = prober.integral(at, again.weights, self.around, 1.3 * reach, panels) or again
            if check.disagrees and abs(check.slope.value - again.slope.value) < again.gap / 2:
                return again
        return check

    def _locate(self) -> None:
        """If some entries are right, look for the rows, columns or entries that are not."""
        prober, evidence = self.prober, self.evidence
        self._sample()
        for _ in range(5 if len(evidence.measured()) < evidence.size else 0):
            wrong = [p.at[0] for p in evidence.failing() if p.is_entry]
            if not wrong or len(wrong) > len(evidence.entries) / 2 + 1:
                return
            candidates = [np.flatnonzero(~place.inside) for place in places(wrong, evidence.shape)]
            rests = []
            for rest in candidates:
                rests.append(prober.direction(rest, climb=False))
                evidence.probes.append(rests[-1])
                if not any(probe is rests[-1] for probe in evidence.failing()):
                    return
            if not rests:
                return
            self._measure(self._bisect(rests[0]))

    def _is_tie(self) -> bool:
        """Do the kinks vanish when equal entries move together?"""
        prober = self.prober
        kinked = [p.at[0] for p in self.evidence.entries if p.slope.flaw == "kink"]
        at = np.flatnonzero(np.isin(prober.point, prober.point[kinked]))
        if len(at) < 2:
            return False
        return not prober.probe(at, np.full(len(at), prober.step * prober.scale.min())).slope.flaw

    def _is_unused(self) -> bool:
        """Tell an array with no effect from one that is saturated, or lost in rounding."""
        prober, evaluator = self.prober, self.prober.evaluator
        residue = np.maximum(
            RESIDUE * evaluator.eps * self.effect / prober.scale, self.evidence.blur
        )
        self.evidence.residue = float(residue.max())
        if (prober.size > residue).any():
            return False
        # Saturated or vanishing layers wake at a usual start, so the array is tried there too.
        usual = signed(prober.rng, len(evaluator.x))
        for name, array in evaluator.problem.point.items():
            usual[evaluator.spans[name]] /= np.sqrt(max(array.shape, default=1))
        x = prober.point
        targets = [0 * x, -x, *(signed(prober.rng, len(x)) * size for size in (0.3, 1, rms(x)))]
        changes = []
        for start in (evaluator.x.copy(), usual):
            losses = [evaluator.loss_at(start)]
            for target in targets:
                start[prober.span] = target
                losses.append(evaluator.loss_at(start))
            # Rounding may be excused only if it is far below what other arrays do to the loss.
            rounding = SIGMAS**2 * evaluator.eps * (self.effect + abs(losses[0]))
            rounding = min(rounding, FINE * self.effect)
            changes += [
                not abs(loss - losses[0]) <= rounding
                for loss in losses[1:]
                if np.isfinite(loss - losses[0])
            ]
        return bool(changes) and not any(changes)
