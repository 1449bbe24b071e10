"""Fitting the RWE-LSTM to normal running, and a normal curve to each band's error.

Every channel has its own weights, which are stacked. The network is so small that loading torch
takes longer than training it, so the gradients are written out. A test holds them to torch's.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from brinell.core.records import Arrays, Bools, Floats, Ints
from brinell.core.settings.plant import Lstm
from brinell.models.forecast.lstm import LAYERS

MIN_SEQUENCES = 16
AUTOMATIC_EPOCHS = 12
"""With the bounded warm-up sample this is 48 steps at most."""

_BATCH = 128
_RATE = 0.02
_LEAST_SPREAD = 1e-6


class _Layer(NamedTuple):
    """What the backward pass needs. Each is [step, series, unit, sequence]."""

    inputs: Floats
    gates: Floats
    """[step, gate, ...]: admit, keep, candidate and emit, after the sigmoid."""
    cells: Floats
    squashed: Floats
    hidden: Floats


def _forward(weights: Arrays, history: Floats) -> tuple[Floats, list[_Layer]]:
    """From standardised [step, series, band, sequence] to the next [series, band, sequence]."""
    inputs, layers = history, []
    for layer in range(LAYERS):
        recurrent = weights[f"recurrent{layer}"].swapaxes(1, 2)
        sums = weights[f"input{layer}"].swapaxes(1, 2) @ inputs
        sums += weights[f"bias{layer}"].swapaxes(1, 2)
        gates = _by_gate(sums)
        cells, squashed, hidden = np.empty((3, *gates[:, 0].shape), np.float32)
        for step, (admit, keep, candidate, emit) in enumerate(gates):
            if step:
                sums[step] += recurrent @ hidden[step - 1]
            sums[step] = 0.5 + 0.5 * np.tanh(0.5 * sums[step])
            # tanh(x) = 2 sigmoid(2x) - 1, so one pass serves all four gates.
            cells[step] = admit * (2 * candidate - 1) + (keep * cells[step - 1] if step else 0)
            squashed[step] = np.tanh(cells[step])
            hidden[step] = emit * squashed[step]
        layers.append(_Layer(inputs, gates, cells, squashed, hidden))
        inputs = hidden
    logits = weights["dense"].swapaxes(1, 2) @ inputs[-1] + weights["dense_bias"].swapaxes(1, 2)
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True), layers


def _by_gate(sums: Floats) -> Floats:
    """A view of [step, series, gate and unit, sequence] as [step, gate, series, unit, sequence]."""
    steps, series, width, sequences = sums.shape
    return sums.reshape(steps, series, 4, width // 4, sequences).swapaxes(1, 2)


def gradients(weights: Arrays, history: Floats, slope_at: Callable[[Floats], Floats]) -> Arrays:
    """Of a loss by each weight. `slope_at` gives its slope by the forecast, from the forecast."""
    shares, layers = _forward(weights, history)
    slope = slope_at(shares)
    by_logit = shares * (slope - (slope * shares).sum(axis=1, keepdims=True))
    found = {
        "dense": layers[-1].hidden[-1] @ by_logit.swapaxes(1, 2),
        "dense_bias": by_logit.sum(axis=2)[:, None],
    }
    by_hidden = np.zeros_like(layers[-1].hidden)
    by_hidden[-1] = weights["dense"] @ by_logit
    for layer, (inputs, gates, cells, squashed, hidden) in reversed(list(enumerate(layers))):
        steps, series, size, sequences = hidden.shape
        by_sum = np.zeros((steps, series, 4 * size, sequences), np.float32)
        by_gate, by_cell = _by_gate(by_sum), np.zeros_like(cells[0])
        for step in reversed(range(steps)):
            (admit, keep, candidate, emit), own = gates[step], by_gate[step]
            by_cell += by_hidden[step] * emit * (1 - squashed[step] ** 2)
            own[0], own[2] = by_cell * (2 * candidate - 1), by_cell * 2 * admit
            own[1], own[3] = (
                by_cell * cells[step - 1] if step else 0,
                by_hidden[step] * squashed[step],
            )
            own *= gates[step] * (1 - gates[step])
            if step:
                by_cell *= keep
                by_hidden[step - 1] += weights[f"recurrent{layer}"] @ by_sum[step]
        found[f"input{layer}"] = (inputs @ by_sum.swapaxes(2, 3)).sum(axis=0)
        found[f"recurrent{layer}"] = (hidden[:-1] @ by_sum[1:].swapaxes(2, 3)).sum(axis=0)
        found[f"bias{layer}"] = by_sum.sum(axis=0).sum(axis=2)[:, None]
        by_hidden = weights[f"input{layer}"] @ by_sum
    return found


@dataclass(frozen=True)
class Losses:
    training: float
    validation: float


class _Sequences:
    """Every stretch of `lookback` windows and the one after it. Sequences are the last axis."""

    def __init__(self, rwe: Floats, run: int, settings: Lstm) -> None:
        span, self._squared = settings.lookback + 1, settings.loss == "mse"
        starts = [i for i in range(len(rwe) - span + 1) if i % run + span <= run]
        padded = np.concatenate([rwe, np.full((span, *rwe.shape[1:]), np.nan)], dtype=np.float32)
        values = np.moveaxis(padded[np.add.outer(starts or [len(rwe)], range(span))], 0, -1)
        self.whole: Bools = np.expand_dims(np.isfinite(values).all(axis=(0, 2)), 1)
        values = np.where(np.isfinite(values), values, np.float32(1 / rwe.shape[2]))
        self._next = values[-1]
        self.centre, self.spread = _moments(self._next, self.whole)
        self._history = (values[:-1] - self.centre[:, :, None]) / self.spread[:, :, None]

    def errors(self, weights: Arrays, chosen: Ints) -> Floats:
        parts = np.array_split(chosen, len(chosen) // (8 * _BATCH) + 1)  # To bound the memory.
        forecasts = [_forward(weights, self._history.take(each, axis=3))[0] for each in parts]
        return np.asarray(self._next.take(chosen, axis=2) - np.concatenate(forecasts, axis=2))

    def _share(self, chosen: Ints) -> Floats:
        """What each error counts for in its series' loss."""
        whole = self.whole.take(chosen, axis=2)
        count = whole.sum(axis=2, keepdims=True).clip(min=1) * self._next.shape[1]
        return np.asarray(whole / count, np.float32)

    def loss(self, errors: Floats, chosen: Ints) -> Floats:
        each = errors**2 if self._squared else np.abs(errors)
        return np.asarray((each * self._share(chosen)).sum(axis=(1, 2)))

    def descent(self, weights: Arrays, chosen: Ints) -> tuple[Arrays, float]:
        """The gradients of a batch's loss, and its mean over the series."""
        errors = self._next.take(chosen, axis=2)

        def slope_at(forecast: Floats) -> Floats:
            np.subtract(errors, forecast, out=errors)
            slope = 2 * errors if self._squared else np.sign(errors)
            return np.asarray(-self._share(chosen) * slope)

        found = gradients(weights, self._history.take(chosen, axis=3), slope_at)
        return found, float(self.loss(errors, chosen).mean())


def train(
    rwe: Floats,
    run: int,
    settings: Lstm,
    epochs: int = AUTOMATIC_EPOCHS,
    on_epoch: Callable[[Losses], None] = lambda _: None,
) -> Arrays:
    """Fit to [window, series, band], consecutive within each `run`. Seeded, so it repeats.

    Each series keeps the weights of its best epoch on the validation windows. A series with too
    few whole sequences forecasts NaN.
    """
    rng, sequences = np.random.default_rng(0), _Sequences(rwe, run, settings)
    whole, every = sequences.whole, np.arange(sequences.whole.shape[2])
    # Stretches rather than single windows are held out, and from all over the warm-up.
    held = every // max(1, len(every) // 16) % 4 == 3
    usable = (whole.sum(axis=(1, 2)) >= MIN_SEQUENCES) & (whole & held).any(axis=(1, 2))
    training, validating = every[~held], every[held]

    weights = _initial_weights(sequences.centre, settings.hidden, rng)
    best, adam = {name: weight.copy() for name, weight in weights.items()}, _Adam(weights)
    lowest = sequences.loss(sequences.errors(weights, validating), validating)
    for _ in range(epochs):
        total = 0.0
        for batch in _batches(rng.permutation(training)):
            slopes, loss = sequences.descent(weights, batch)
            adam.step(slopes)
            total += loss * len(batch) / len(training)
        validation = sequences.loss(sequences.errors(weights, validating), validating)
        better, lowest = validation < lowest, np.minimum(validation, lowest)
        for name, weight in weights.items():
            best[name][better] = weight[better]
        on_epoch(Losses(total, float(validation.mean())))

    error = sequences.errors(best, every)
    error_mean, error_spread = _moments(error, whole)
    # The windows that it trained on may flatter it, and the others may be few: take the wider.
    error_spread = np.maximum(error_spread, _moments(error, whole & held)[1])
    best["dense_bias"][~usable] = np.nan
    return best | {
        "centre": sequences.centre,
        "spread": sequences.spread,
        "error_mean": error_mean,
        "error_spread": error_spread,
        "lookback": np.array([settings.lookback]),
    }


def _batches(order: Ints) -> Iterator[Ints]:
    return (order[start : start + _BATCH] for start in range(0, len(order), _BATCH))


def _moments(values: Floats, counted: Bools) -> tuple[Floats, Floats]:
    share = counted / counted.sum(axis=2, keepdims=True).clip(min=1)
    mean = (values * share).sum(axis=2)
    spread = np.sqrt(((values - mean[:, :, None]) ** 2 * share).sum(axis=2))
    return mean.astype(np.float32), spread.clip(min=_LEAST_SPREAD).astype(np.float32)


def _initial_weights(centre: Floats, hidden: int, rng: np.random.Generator) -> Arrays:
    """Untrained, it predicts the mean RWE, so that even a small budget can only improve on that."""
    series, bands = centre.shape
    weights = {
        "dense": np.zeros((series, hidden, bands), np.float32),
        "dense_bias": np.log(centre.clip(min=1e-12))[:, None],
    }
    for layer in range(LAYERS):
        for name, inputs in (("input", hidden if layer else bands), ("recurrent", hidden)):
            noise = rng.standard_normal((series, inputs, 4 * hidden), np.float32)
            weights[f"{name}{layer}"] = noise * (3 if name == "input" else 1) / inputs**0.5
        weights[f"bias{layer}"] = np.zeros((series, 1, 4 * hidden), np.float32)
    return weights


class _Adam:
    def __init__(self, weights: Arrays) -> None:
        self._weights, self._steps = weights, 0
        self._moments = {name: np.zeros((2, *w.shape), np.float32) for name, w in weights.items()}

    def step(self, slopes: Arrays) -> None:
        self._steps += 1
        rate = _RATE * (1 - 0.999**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        for name, slope in slopes.items():
            first, second = self._moments[name]
            first += 0.1 * (slope - first)
            second += 0.001 * (slope**2 - second)
            self._weights[name] -= rate * first / (np.sqrt(second) + 1e-12)
