import jax.numpy as jnp
import numpy as np

from knockon.nets.training import Descent, descend


def test_descent_is_adam_with_weight_decay_and_a_running_average():
    target, start, steps, decay = np.array([1, -2, 0.5]), np.array([0.3, 0.2, 4]), 20, 0.1
    now, average, mean, square = start, start, 0, 0
    for step in range(1, steps + 1):
        gradient = 4 * (now - target) ** 3
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        move = mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.99**step))
        now = now - 0.2 / step * (move + decay * now)
        average = average + 3 / steps * (now - average)

    found = descend(
        Descent.start({"w": jnp.asarray(start)}),
        lambda params, step: ((params["w"] - target) ** 4).sum(),
        (0, steps),
        lambda step: 0.2 / (step + 1),
        decay,
    )
    np.testing.assert_allclose([found.params["w"], found.average["w"]], [now, average], rtol=1e-4)
