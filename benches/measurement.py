"""What one race found: each contender's time, and how right its results were."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

Value = TypeVar("Value")


@dataclass
class Measurement:
    """A contender's name starts with its library's, and may go on to say how that was used."""

    name: str
    threads: int
    seconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """Why a contender's time is missing, or does not count."""

    def check(self, contender: str, error: float, tolerance: float) -> None:
        # JSON has no NaN.
        if error < float("inf"):
            self.errors[contender] = error
        if not error <= tolerance:
            self.problems[contender] = f"its error is {error:.2g}, over {tolerance:.2g}"

    @contextmanager
    def attempt(self, contender: str) -> Iterator[None]:
        """Records whatever goes wrong, so that one contender does not end a long run."""
        try:
            yield
        except Exception as error:
            self.problems[contender] = f"{type(error).__name__}: {error}"

    def among(self, *libraries: str) -> Measurement:
        def kept(values: dict[str, Value]) -> dict[str, Value]:
            return {name: value for name, value in values.items() if name.startswith(libraries)}

        return replace(
            self, seconds=kept(self.seconds), errors=kept(self.errors), problems=kept(self.problems)
        )

    def ratio(self) -> float:
        """How many times as fast Tenon is as the fastest of the others."""
        ours = self.among("Tenon").seconds
        others = (seconds for name, seconds in self.seconds.items() if name not in ours)
        return min(others) / min(ours.values())

    def complaints(self) -> list[str]:
        return [f"{name} on {self.name}: {problem}" for name, problem in self.problems.items()]

    def or_exit(self) -> Measurement:
        if self.problems:
            raise SystemExit("\n".join(self.complaints()))
        return self
