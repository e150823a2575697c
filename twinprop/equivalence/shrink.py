"""Find a case that fails, and make it as small as it can be."""

from collections.abc import Callable, Iterable, Iterator


def smallest_failure[C, F](
    cases: Iterable[C], failure: Callable[[C], F | None], simpler: Callable[[C], Iterable[C]]
) -> tuple[C, F] | None:
    """Return a case that fails though nothing `simpler` does, with the failure as it was seen."""

    def first(among: Iterable[C]) -> tuple[C, F] | None:
        failures = ((case, found) for case in among if (found := failure(case)) is not None)
        return next(failures, None)

    best = first(cases)
    while best and (smaller := first(simpler(best[0]))):
        best = smaller
    return best


def smaller_sizes(sizes: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Lower one size at a time, and then all that are equal, since a bug may need them so."""
    for n, size in enumerate(sizes):
        for lower in range(1, min(size, 8)):
            yield (*sizes[:n], lower, *sizes[n + 1 :])
    for size in sorted(set(sizes) - {1}):
        yield tuple(other - (other == size) for other in sizes)
