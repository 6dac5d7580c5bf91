from pathlib import Path
from typing import TYPE_CHECKING

from knockon.cli.output import tell
from knockon.cli.simulate import next_command, write_world
from knockon.report.text import interval, rounding

if TYPE_CHECKING:
    from knockon.options import Pooling
    from knockon.results.estimates import Result

WORLD = "marketplace"
ANALYSTS: "dict[str, Pooling]" = {"Ignoring spillovers": "none", "knockon": "deepset"}


def demo(*, out: Path = Path("knockon-demo"), seed: int = 0) -> None:
    """Simulate a city, evaluate its policies, and compare with the truth.

    Parameters
    ----------
    out
        The folder to write the city's log to.
    seed
        Which of the city's logs to draw.
    """
    import knockon
    from knockon import worlds
    from knockon.report.terminal import listing, show

    world = worlds.make(WORLD)
    write_world(world, out, seed)
    log, results = world.log(seed), {}
    for name, neighbours in ANALYSTS.items():
        tell(f"{name}:")
        results[name] = knockon.evaluate(
            log, world.policies, neighbours=neighbours, seed=seed, progress=tell, **world.options
        )
    show(world.description, listing(world.policies.items()), results["knockon"].estimand)
    print()
    _compare(results, world.truth())
    print(f"\nTo get knockon's answer from the files:\n\n{next_command(world, out)}")


def _compare(results: "dict[str, Result]", truth: dict[str, float]) -> None:
    from knockon.report.tables import Grid
    from knockon.report.terminal import show

    true_gains = {policy: value - truth["logged"] for policy, value in truth.items() if policy != "logged"}
    gains = {name: {p: result.contrast(p, "logged") for p in true_gains} for name, result in results.items()}
    rounded = rounding(gains["knockon"].values(), signed=True)
    rows, verdicts = {policy: [policy] for policy in true_gains}, []
    for name, estimates in gains.items():
        held = 0
        for policy, gain in estimates.items():
            flag = "" if gain.status == "ok" else f" {gain.status}"
            rows[policy].append(f"{rounded(gain.value)} ({interval(gain, rounded)}){flag}")
            held += (
                gain.low is not None and gain.high is not None and gain.low <= true_gains[policy] <= gain.high
            )
        verdicts.append(f"{held} of {len(estimates)} for {name[0].lower()}{name[1:]}")
    show(
        "Gain over the logged policy, with 95% intervals:",
        Grid(["Policy", *results, "Truth"], [[*rows[p], rounded(gain)] for p, gain in true_gains.items()]),
        f"Intervals that hold the truth: {', and '.join(verdicts)}.",
    )
