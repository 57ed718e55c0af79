"""What a case is, and how its two sides are timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# Each side runs until it has had this much time, or this many turns.
SECONDS_PER_SIDE = 1.0
MOST_TURNS = 200
# A first turn may pay for touching fresh memory, so all but the slowest get a second.
SECONDS_FOR_A_SECOND_TURN = 6.0


@dataclass(frozen=True)
class Sides:
    """One job done twice. `check(ours, peer)` raises unless the two answers agree."""

    ours: Callable[[], Any]
    peer: Callable[[], Any]
    check: Callable[[Any, Any], object]
    # How many units of work, such as iterations, one call does.
    our_units: int = 1
    peer_units: int = 1


@dataclass(frozen=True)
class Case:
    """A row of the table. `prepare` makes the data, and is not timed."""

    name: str
    peer: str
    at_least: float
    prepare: Callable[[], Sides]


def measure(sides: Sides) -> tuple[float, float]:
    """The best seconds per unit of our side and of the peer's, which take turns."""
    calls = (sides.ours, sides.peer)
    times: tuple[list[float], list[float]] = ([], [])
    answers = [None, None]
    for turn in range(MOST_TURNS):
        allowance = SECONDS_FOR_A_SECOND_TURN if turn == 1 else SECONDS_PER_SIDE
        for side, call in enumerate(calls):
            if sum(times[side]) < allowance:
                answers[side] = None
                start = time.perf_counter()
                answers[side] = call()
                times[side].append(time.perf_counter() - start)
    sides.check(*answers)
    return min(times[0]) / sides.our_units, min(times[1]) / sides.peer_units
