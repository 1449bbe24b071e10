"""The RWE-LSTM: three LSTM layers and a softmax predict a window's RWE from the few before it.

Each forecast starts from a blank state and reads `lookback` windows, so it does not depend on where
a batch began, and a fault leaves no trace once it ends. It predicts the shape of the spectrum only:
a machine that just gets louder surprises it no more.

A live machine brings one window at a time, so forecasts come from this kernel and not from the
training code. A test holds it to torch's LSTM.
"""

import numpy as np

from brinell.core.records import Arrays, Bools, Floats, Forecast, Ints
from brinell.models.numerics.compiled import exactly, exactly_unallocating
from brinell.models.numerics.side_by_side import Listed, listed

LAYERS = 3
_LANES = 128
"""Windows that go through together, few enough to stay in the cache."""
_ONE, _HALF, _FLAT = np.float32(1), np.float32(0.5), np.float32(6.29)
_ABOVE = tuple(np.float32(each / 34_459_425) for each in (4_729_725, 135_135, 990, 1))
_BELOW = tuple(np.float32(each / 34_459_425) for each in (16_216_200, 945_945, 13_860, 45))


@exactly
def _tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction, good to 1e-5. Unlike the library's, it vectorises."""
    x = _FLAT if x > _FLAT else x
    x = -_FLAT if x < -_FLAT else x
    s = x * x
    above = _ONE + s * (_ABOVE[0] + s * (_ABOVE[1] + s * (_ABOVE[2] + s * _ABOVE[3])))
    below = _ONE + s * (_BELOW[0] + s * (_BELOW[1] + s * (_BELOW[2] + s * _BELOW[3])))
    return np.float32(x * above / below)


@exactly_unallocating
def _add_products(weights: Floats, inputs: Floats, out: Floats, count: int) -> None:
    """[input, output], [input, lane] and [output, lane]."""
    last = len(weights) - 1
    for output in range(weights.shape[1]):
        total = out[output]
        for at in range(0, last, 2):
            one, other = weights[at, output], weights[at + 1, output]
            first, second = inputs[at], inputs[at + 1]
            for lane in range(count):
                total[lane] += one * first[lane] + other * second[lane]
        if last % 2 == 0:
            for lane in range(count):
                total[lane] += weights[last, output] * inputs[last, lane]


@exactly_unallocating
def _step(gates: Floats, cell: Floats, hidden: Floats, count: int) -> None:
    size = len(cell)
    for row in gates:
        for lane in range(count):
            row[lane] = _tanh(_HALF * row[lane])
    for unit in range(size):
        admit, keep = gates[unit], gates[size + unit]
        fresh, emit = gates[2 * size + unit], gates[3 * size + unit]
        own, out = cell[unit], hidden[unit]
        for lane in range(count):
            own[lane] = _HALF * (
                (_ONE + keep[lane]) * own[lane] + (_ONE + admit[lane]) * fresh[lane]
            )
        for lane in range(count):
            out[lane] = _HALF * (_ONE + emit[lane]) * _tanh(own[lane])


@exactly
def _forecast(
    rwe: Floats,
    network: tuple[Floats, ...],
    fits: Floats,
    out: tuple[Floats, Floats],
) -> None:
    first, inward, recurrent, biases, dense = network
    (centre, spread, dense_bias, error_mean, error_spread), (expected, sigmas) = fits, out
    lookback, bands, size = len(rwe) - len(expected), rwe.shape[2], dense.shape[1]
    lanes = min(_LANES, len(expected))
    inputs, gates = np.empty((bands, lanes), np.float32), np.empty((4 * size, lanes), np.float32)
    state = np.empty((2, LAYERS, size, lanes), np.float32)
    for series in range(rwe.shape[1]):
        for start in range(0, len(expected), lanes):
            count, state[:] = min(lanes, len(expected) - start), 0
            for back in range(lookback):
                for band in range(bands):
                    for lane in range(count):
                        away = rwe[start + lane + back, series, band] - centre[series, band]
                        inputs[band, lane] = away / spread[series, band]
                for layer in range(LAYERS):
                    for gate in range(4 * size):
                        for lane in range(count):
                            gates[gate, lane] = biases[layer, series, gate]
                    if layer:
                        _add_products(inward[layer - 1, series], state[1, layer - 1], gates, count)
                    else:
                        _add_products(first[series], inputs, gates, count)
                    if back:
                        _add_products(recurrent[layer, series], state[1, layer], gates, count)
                    _step(gates, state[0, layer], state[1, layer], count)
            for band in range(bands):
                for lane in range(count):
                    inputs[band, lane] = dense_bias[series, band]
            _add_products(dense[series], state[1, LAYERS - 1], inputs, count)
            for lane in range(count):
                shares, total = expected[start + lane, series], np.float32(0)
                for band in range(bands):
                    shares[band] = np.exp(min(inputs[band, lane], np.float32(80)))
                    total += shares[band]
                for band in range(bands):
                    shares[band] /= total
                    error = rwe[lookback + start + lane, series, band] - shares[band]
                    error -= error_mean[series, band]
                    sigmas[start + lane, series, band] = error / error_spread[series, band]


@exactly_unallocating
def _copy(source: Floats, target: Floats) -> None:
    """Assigning one array to another takes seconds to compile."""
    for at in range(len(target)):
        target[at] = source[at]


@exactly
def _forecast_each(
    machines: Listed, spans: Ints, rwe: Floats, out: tuple[Floats, Floats, Bools]
) -> None:
    expected, sigmas, surprised = out
    for place, start, stop in spans:
        network, fits, surprise, lookback, history = machines[place]
        known = np.empty((len(history) + stop - start, *history.shape[1:]))
        _copy(history.ravel(), known[: len(history)].ravel())
        _copy(rwe[start:stop].ravel(), known[len(history) :].ravel())
        own = expected[start:stop], sigmas[start:stop]
        _forecast(known[len(history) - lookback :], network, fits, own)
        _copy(known[stop - start :].ravel(), history.ravel())
        for row in range(start, stop):
            for at, sigma in enumerate(sigmas[row].ravel()):
                surprised[row] |= abs(sigma) > surprise[at]


def forecast_each(machines: Listed, spans: Ints, rwe: Floats) -> Forecast:
    """From [window, series, band]."""
    expected, sigmas = np.empty((2, *rwe.shape), np.float32)
    _forecast_each(machines, spans, rwe, out := (expected, sigmas, np.zeros(len(rwe), bool)))
    return Forecast(*out)


def forecaster(model: Arrays, history: Floats) -> Listed:
    """What `forecast_each` takes. It keeps the latest windows in `history`, which holds at least
    the model's look-back."""

    def stack(name: str, layers: range) -> Floats:
        return np.stack([model[f"{name}{layer}"] for layer in layers])

    every = range(LAYERS)
    layers = stack("input", every[1:]), stack("recurrent", every), stack("bias", every)[:, :, 0]
    network = tuple(np.array(e, order="C") for e in (model["input0"], *layers, model["dense"]))
    names = "centre", "spread", "dense_bias", "error_mean", "error_spread"
    fits = np.array([model[name].reshape(model["centre"].shape) for name in names], order="C")
    skill = model["spread"] / model["error_spread"]
    surprise = np.where(skill > Forecast.LIMIT, skill, np.inf).ravel()
    return listed((network, fits, surprise, int(model["lookback"][0]), history))
