"""One line of the benchmark table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """Our figure beside a peer's, in one unit. Targets bound `ours / peer`, or `ours` if there is no peer."""

    name: str
    ours: float
    unit: str
    peer: float | None = None
    peer_name: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def score(self) -> float:
        return self.ours if self.peer is None else self.ours / self.peer

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and self.score < self.at_least
        return too_low or (self.at_most is not None and self.score > self.at_most)

    def __str__(self) -> str:
        line = f"{self.name:<58} {_figure(self.ours):>9} {self.unit:<8}"
        if self.peer is not None:
            line += f" {self.score:6.2f}x {self.peer_name} ({_figure(self.peer)})"
        for sign, bound in ((">=", self.at_least), ("<=", self.at_most)):
            if bound is not None:
                line += f"  target {sign} {bound:g}: {'MISSED' if self.missed else 'met'}"
        return line.rstrip()


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
