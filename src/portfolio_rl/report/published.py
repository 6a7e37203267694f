"""Other people's results, as data. Nothing here is computed by this library.

`PUBLISHED_TABLES` are Tables 1 to 3, as printed, of Chaouki, Hardiman, Schmidt, Sérié and
de Lataillade, "Deep Deterministic Portfolio Optimization" (2020), arXiv 2003.06497.
"""

from math import nan

import pandas as pd

EPISODE = 5000  # steps, of a training episode and of a test path alike
EPISODES = 500  # of training
TEST_PATHS = 10

ROWS = ["reference", "best", "mean", "worst", "75%", "50%", "25%"]
COLUMNS = [f"{x}, {noise}" for x in ("reward", "pnl", "diff") for noise in ("no noise", "noise")]

_PRINTED = {
    "quadratic_cost": [
        [0.681, 0.681, 1.298, 1.298, 0.000, 0.000],
        [0.677, 0.671, 1.291, 1.674, 0.081, 0.128],
        [0.665, 0.596, 1.237, 1.295, 0.140, 0.383],
        [0.655, 0.415, 1.170, 1.119, 0.218, 0.781],
        [0.668, 0.640, 1.258, 1.316, 0.161, 0.491],
        [0.666, 0.624, 1.239, 1.276, 0.132, 0.349],
        [0.660, 0.588, 1.215, 1.215, 0.106, 0.256],
    ],
    "linear_cost": [
        [0.254, 0.254, 0.492, 0.492, 0.000, 0.000],
        [0.248, 0.225, 0.518, 0.562, 0.063, 0.131],
        [0.241, 0.181, 0.478, 0.452, 0.093, 0.250],
        [0.234, 0.135, 0.442, 0.364, 0.126, 0.441],
        [0.244, 0.196, 0.491, 0.486, 0.101, 0.301],
        [0.239, 0.188, 0.482, 0.455, 0.090, 0.244],
        [0.238, 0.167, 0.464, 0.414, 0.080, 0.181],
    ],
    # Best, mean and worst are of the agents that converged. A gap stands for one that did not.
    "maxpos": [
        [0.901, 0.901, 0.901, 0.901, 0.000, 0.000],
        [0.884, 0.876, 0.884, 0.876, 0.101, 0.143],
        [0.856, 0.842, 0.856, 0.842, 0.198, 0.246],
        [0.815, 0.803, 0.815, 0.803, 0.321, 0.346],
        [0.849, 0.849, 0.849, 0.849, 0.148, 0.210],
        [0.862, nan, 0.862, nan, 0.184, nan],
        [0.826, nan, 0.826, nan, 0.239, nan],
    ],
}
PUBLISHED_TABLES = {
    name: pd.DataFrame(rows, pd.Index(ROWS, name="agent"), COLUMNS)
    for name, rows in _PRINTED.items()
}

# The authors' code (github.com/CFMTech/Deep-RL-for-Portfolio-Optimization) on the linear cost,
# with its notebook's settings: three seeds' shares of the true optimum, by (noise, episodes).
# These were measured separately from the report, which does not run that code.
AUTHORS_CODE = {
    (0, 100): (0.76, 0.65, 0.82),
    (0, 190): (0.78, 0.83, 0.83),
    (10, 100): (0.33, 0.51, 0.36),
    (10, 190): (0.39, 0.70, 0.49),
}
