"""Random draws of one fixed shape, so that sampling code reads like its description."""

import numpy as np

Values = float | np.ndarray


class Sampler:
    def __init__(self, random: np.random.Generator, *shape: int) -> None:
        self.random = random
        self.shape = shape

    def of_shape(self, *shape: int) -> "Sampler":
        return Sampler(self.random, *shape)

    def between(self, low: Values, high: Values) -> np.ndarray:
        return np.add(low, np.subtract(high, low) * self.random.random(self.shape))

    def log_between(self, low: Values, high: Values) -> np.ndarray:
        return np.exp(self.between(np.log(low), np.log(high)))

    def normal(self, deviation: Values) -> np.ndarray:
        """Cut off at 2.5 deviations, so that no draw breaks a bound that the caller relies on."""
        return np.multiply(deviation, self.random.standard_normal(self.shape).clip(-2.5, 2.5))

    def chance(self, probability: Values) -> np.ndarray:
        return np.less(self.random.random(self.shape), probability)

    def one_of(self, choices: range) -> np.ndarray:
        return choices.start + choices.step * self.random.integers(0, len(choices), self.shape)
