"""How strong a hidden confounder would have to be."""

import numpy as np


def robustness_value(distance: float, scale: float) -> float:
    """The least share y = w at which the bound scale·√(y·w / (1 − w)) on the bias reaches `distance`.

    Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022), "Long story short".
    """
    if distance <= 0:
        return 0.0
    return float(2 / (1 + np.sqrt(1 + 4 * (scale / distance) ** 2)))
