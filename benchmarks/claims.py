"""Do the papers' claims show at sizes that people have? Prints a table and saves a plot for each claim."""

import json
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path

import claims_q
import claims_sets
import common
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from knockon.inference.rates import Powers


@dataclass
class Panel:
    title: str
    measured: str
    varied: str
    """The keyword of each curve's function that takes `values`."""
    values: tuple
    curves: dict
    slopes: dict = field(default_factory=dict)
    """The papers' predictions."""


def predicted(power, inputs, *smoothness, neighbours=0):
    powers = {each: getattr(Powers.of(inputs, each, neighbours), power) for each in smoothness}
    return {f"bound, smoothness {each:g}".replace("inf", "∞"): -1 / power for each, power in powers.items()}


ROWS, MORE_ROWS = (500, 2000, 8000, 32_000), (1000, 4000, 16_000, 64_000)
VALUE, Q, OUTCOME = "error of the value", "error of Q", "error of the mean outcome"
value, q, outcome = (
    partial(partial, error)
    for error in (claims_q.value_error, claims_q.network_error, claims_sets.network_error)
)
FOR_Q, FOR_SETS = predicted("precision", 1, 1, inf), predicted("deep_set", 2, 1, inf, neighbours=4)
RIVALS = {"deep set": "invariant", "concatenated": "concatenated", "mean field": "mean"}
CLAIMS = {
    "rates": [
        Panel(
            "Fitted Q-evaluation",
            VALUE,
            "rows",
            ROWS,
            {name: value(world=name) for name in ("spiky", "regulator")},
            FOR_Q,
        ),
        Panel("Fitted Q-iteration", Q, "rows", MORE_ROWS, {"spiky": q()}, FOR_Q),
        Panel(
            "Invariant networks",
            OUTCOME,
            "rows",
            ROWS,
            {
                "invariant": outcome(network="invariant"),
                "partially invariant": outcome(network="partial", sided=True),
            },
            FOR_SETS,
        ),
    ],
    "reuse": [
        Panel(
            title,
            measured,
            "horizon",
            (2, 5, 10, 20, 50),
            {"reuse": partial(error, rows=8000), "split": partial(error, rows=8000, split_data=True)},
        )
        for title, measured, error in [
            ("The learned Q", Q, claims_q.network_error),
            ("The learned policy", "% of the possible gain missed", claims_q.shortfall),
        ]
    ],
    "kernel": [
        Panel(
            "ReLU networks against a kernel",
            Q,
            "rows",
            MORE_ROWS,
            {"ReLU": q(), "sparse ReLU": q(smoothness=2), "kernel ridge": partial(claims_q.kernel_error)},
        ),
        Panel(
            "The same, in three dimensions",
            Q,
            "rows",
            MORE_ROWS[1:],
            {
                "ReLU": partial(claims_q.cube_network_error),
                "sparse ReLU": partial(claims_q.cube_network_error, smoothness=3),
                "kernel ridge": partial(claims_q.cube_kernel_error),
            },
        ),
    ],
    "sets": [
        Panel(
            "With 4 neighbours",
            OUTCOME,
            "rows",
            ROWS,
            {name: outcome(network=kind) for name, kind in RIVALS.items()},
        ),
        Panel(
            "With 2,000 rows",
            OUTCOME,
            "degree",
            (2, 4, 8, 16, 32),
            {name: outcome(network=kind, rows=2000) for name, kind in RIVALS.items()},
        ),
    ],
}


def measure(workers, error, seeds, raw, path):
    """One error for each seed. Those in `raw` are not measured again."""
    name = f"{error.func.__module__}.{error.func.__name__} {json.dumps(error.keywords, sort_keys=True)}"
    missing = [seed for seed in seeds if f"{name} {seed}" not in raw]
    raw.update(zip((f"{name} {seed}" for seed in missing), workers.map(error, missing), strict=True))
    if path and missing:
        path.write_text(json.dumps(raw, indent=0))
    return [raw[f"{name} {seed}"] for seed in seeds]


def typical(errors):
    return np.sqrt(np.mean(errors**2, axis=-1))


def slope(values, errors):
    """On log scales, with its standard error from resampling the repeats."""
    rng = np.random.default_rng(0)
    drawn = np.array([typical(rng.choice(row, (1000, len(row)))) for row in errors])
    whole, resampled = (np.polyfit(np.log(values), np.log(each), 1)[0] for each in (typical(errors), drawn))
    return f"{whole:+.2f} ± {resampled.std(ddof=1):.2f}"


def draw(axes, panel, errors):
    x = np.array(panel.values)
    for (name, each), marker in zip(errors.items(), "os^", strict=False):
        (line,) = axes.plot(x, typical(each), marker=marker, label=name)
        axes.fill_between(x, each.min(axis=1), each.max(axis=1), color=line.get_color(), alpha=0.15, lw=0)
    first = max(typical(each)[0] for each in errors.values())
    for (name, power), style in zip(panel.slopes.items(), ("--", ":"), strict=False):
        axes.plot(x, first * (x / x[0]) ** power, style, color="0.3", label=f"{name}: {power:.2f}")
    xlabel = {"degree": "neighbours", "horizon": "horizon, 1 / (1 − discount)"}.get(panel.varied, "rows")
    axes.set(title=panel.title, xlabel=xlabel, ylabel=panel.measured, xscale="log", yscale="log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_xticks(x, [f"{each:,}" for each in x])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9)


def main():
    options = common.parser(__doc__, repeats=5)
    options.add_argument("--claims", nargs="+", choices=CLAIMS, default=CLAIMS)
    options.add_argument("--raw", type=Path, help="a JSON file that keeps errors, so that a rerun only plots")
    args = options.parse_args()
    raw = json.loads(args.raw.read_text()) if args.raw and args.raw.exists() else {}
    with common.pool(args.workers) as workers:
        errors_of = partial(measure, workers, seeds=common.seeds(args), raw=raw, path=args.raw)
        for claim in args.claims:
            panels = CLAIMS[claim]
            figure = Figure(figsize=(1 + 4 * len(panels), 3.8), layout="constrained")
            for index, panel in enumerate(panels, 1):
                common.print_header(f"{panel.title}: {panel.varied}", *panel.values, "Slope")
                errors = {}
                for name, error in panel.curves.items():
                    errors[name] = np.array(
                        [errors_of(partial(error, **{panel.varied: x})) for x in panel.values]
                    )
                    common.print_row(name, *typical(errors[name]), slope(panel.values, errors[name]))
                draw(figure.add_subplot(1, len(panels), index), panel, errors)
            common.FIGURES.mkdir(exist_ok=True)
            figure.savefig(common.FIGURES / f"claims-{claim}.png", dpi=110)


if __name__ == "__main__":
    main()
