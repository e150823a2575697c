"""What every check takes."""

from dataclasses import dataclass

from ..errors import InputError


@dataclass(frozen=True)
class Options:
    every_entry: bool = False
    tolerance: float | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if self.tolerance is not None and not 0 < self.tolerance < 1:
            raise InputError(f"tolerance is a relative gap between 0 and 1, not {self.tolerance}")
        if self.seconds is not None and not self.seconds > 0:
            raise InputError(f"seconds must be a positive number, not {self.seconds}")
