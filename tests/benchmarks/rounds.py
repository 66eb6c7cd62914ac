"""Lets engines take turns at a workload."""

import sys
from collections.abc import Callable, Collection, Mapping

# Only the fastest peer of a row decides its ratio. One that stays under this share of another's
# rate in each of the first rounds sits out the rest, which saves the slowest runs of all.
TRIAL_ROUNDS = 2
FAR_BEHIND = 0.8

# Times the parts of a workload that it can, once.
Entrant = Callable[[Collection[str]], dict[str, float]]

# Each engine's rate in each round, Tenon's first.
Samples = dict[str, list[float]]


def _is_far_behind(name: str, samples: Samples) -> bool:
    _, *peers = samples
    trial = samples[name][:TRIAL_ROUNDS]
    return name in peers and any(
        samples[peer]
        and all(own < FAR_BEHIND * other for own, other in zip(trial, samples[peer], strict=False))
        for peer in peers
    )


def run_rounds(
    entrants: Mapping[str, Entrant],
    parts: Collection[str],
    rounds: int,
    *,
    every_round: bool,
    before_round: Callable[[], None] = lambda: None,
) -> dict[str, Samples]:
    """Each round starts with the next entrant, so that none always follows the same one."""
    results: dict[str, Samples] = {part: {name: [] for name in entrants} for part in parts}
    names = list(entrants)
    for index in range(rounds):
        before_round()
        first = index % len(names)
        is_open = every_round or index < TRIAL_ROUNDS
        for name in names[first:] + names[:first]:
            wanted = [part for part in parts if is_open or not _is_far_behind(name, results[part])]
            for part, rate in (entrants[name](wanted) if wanted else {}).items():
                results[part][name].append(rate)
        for part, samples in results.items():
            rates = (f"{name} {each[-1]:.4g}" for name, each in samples.items() if each[index:])
            print(f"  round {index + 1}, {part}: {', '.join(rates)}", file=sys.stderr)
    return {
        part: {name: each for name, each in samples.items() if each}
        for part, samples in results.items()
    }
