"""`champion` beside the strongest baselines, on the end of the training parts or on the test parts.

    python benchmarks/champion.py validate|test OUT [DATA ...]

Develop with `validate` only.
"""

import sys

import harness

BASELINES = ["ets", "arima", "theta", "dotm"]


def main(part, out, *names):
    print("| data | champion | best of the four | their mean | CPU s |\n|---|--:|--:|--:|--:|")
    for name in names or ("m1", "m3", "tourism"):
        methods, options = ["champion", "combination", *BASELINES], {"validate": part != "test"}
        run = harness.run(
            name, methods, out=f"{out}/{part}-{name.replace('/', '-')}", quiet=True, **options
        )
        table = run.leaderboard.query("group == 'all'").set_index("method")
        scores = table[["smape", "mase"]]
        ours, others = (
            scores.loc["champion"],
            (scores.loc[BASELINES].min(), scores.loc["combination"]),
        )
        cells = ["{:.2f} / {:.3f}".format(*ours)]
        cells += [
            "{:.2f} / {:.3f} ({:+.1%} / {:+.1%})".format(*own, *(ours / own - 1)) for own in others
        ]
        print(f"| {name} | {' | '.join(cells)} | {table.cpu_seconds['champion']:.0f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
