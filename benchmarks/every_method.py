"""The accuracy of every built-in at its defaults, as the table in docs/accuracy.md.

    python benchmarks/every_method.py OUT [--validate]

Develop with --validate only. Stored forecasts in OUT are reused while the code is unchanged.
"""

import sys

import harness
import harness.methods
from harness.contract.registry import METHODS

out, options = sys.argv[1], {"validate": "--validate" in sys.argv, "metrics": "mase,smape"}
names = sorted(name for name, method in METHODS.built_in.items() if not method.requires)
m3 = harness.run("m3", names, out=f"{out}/m3", **options).table()
macro = harness.run("us-macro", names, origins=10, out=f"{out}/us-macro", **options).table()

table = m3.pivot(index="method", columns="group", values="mase")
table = table[["yearly", "quarterly", "monthly", "other", "all"]].assign(
    smape=m3.query("group == 'all'").set_index("method").smape,
    macro=macro.query("group == 'all'").set_index("method").mase,
)
print("| Method | yearly | quarterly | monthly | other | all | all, sMAPE | `us-macro` |")
print("|---|--:|--:|--:|--:|--:|--:|--:|")
for name, row in table.sort_values("all").iterrows():
    cells = [f"{value:.{2 if key == 'smape' else 3}f}" for key, value in row.items()]
    print(f"| `{name}` | {' | '.join(cells).replace('nan', '-')} |")
