"""Lay out plain text, for reports and the command line."""

from collections.abc import Mapping, Sequence


def listed(names: Sequence[str]) -> str:
    """Join names as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def sentences(reasons: Mapping[str, str]) -> list[str]:
    """Put each name before its reason, and say a shared reason once."""
    alike: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        if reason:
            alike.setdefault(reason, []).append(name)
    return [
        ended(f"Each of {listed(names)} {reason}" if len(names) > 1 else f"{names[0]} {reason}")
        for reason, names in alike.items()
    ]


def ended(sentence: str) -> str:
    """Add a full stop, unless the sentence is a question."""
    return sentence if sentence.endswith("?") else f"{sentence}."


def columns(rows: Sequence[Sequence[str]], sides: str) -> str:
    """Align a table, each column to its side, "<" or ">"."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (zip(row, sides, widths, strict=True) for row in rows)
    return "\n".join("  ".join(f"{c:{side}{w}}" for c, side, w in line).rstrip() for line in lines)
