"""The RWE-LSTM: three LSTM layers and a softmax predict a window's RWE from the few before it.

Every channel of every machine has its own weights, which `torch.nn.LSTM` cannot batch. So the
network is written over stacked weights: one call serves many channels and many windows, for
training and for inference alike. Each forecast starts from a blank state and reads `lookback`
windows, so it does not depend on where a batch began, and a fault leaves no trace once it ends.

It predicts the shape of the spectrum only: a machine that just gets louder surprises it no more.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from brinell.core.records import Floats, Forecast
from brinell.models.detector import Arrays

LAYERS = 3
_CHUNK = 2048
"""Sequences per call, few enough to stay in the cache."""

Tensors = dict[str, torch.Tensor]

# The matrices are tiny: threads would only cost time, and make sums depend on the core count.
torch.set_num_threads(1)


def forward(weights: Tensors, history: torch.Tensor) -> torch.Tensor:
    """From [series, sequence, lookback, band] to the next RWE, [series, sequence, band]."""
    standard = (history - weights["centre"][:, None, None]) / weights["spread"][:, None, None]
    steps = list(standard.unbind(2))
    for layer in range(LAYERS):
        inward, recurrent = weights[f"input{layer}"], weights[f"recurrent{layer}"]
        bias, size = weights[f"bias{layer}"], recurrent.shape[1]
        hidden = cell = None
        for index, step in enumerate(steps):
            gates = torch.baddbmm(bias, step, inward)
            if hidden is not None:
                gates = torch.baddbmm(gates, hidden, recurrent)
            # tanh(x) = 2 sigmoid(2x) - 1, so one pass over contiguous memory serves all four gates.
            admit, keep, candidate, emit = gates.sigmoid().split(size, dim=2)
            fresh = admit * (2 * candidate - 1)
            cell = fresh if cell is None else torch.addcmul(fresh, keep, cell)
            steps[index] = hidden = emit * cell.tanh()
    return torch.baddbmm(weights["dense_bias"], steps[-1], weights["dense"]).softmax(dim=2)


def forecast(jobs: Sequence[tuple[Arrays, Floats]]) -> list[Forecast]:
    """Forecast for many machines at once.

    A job is a machine's model and its RWE, [window, series, band], led by `lookback` windows
    that are only history.
    """
    alike = defaultdict(list)
    for index, (model, rwe) in enumerate(jobs):
        lookback = int(model["lookback"][0])
        # Jobs are padded to the longest among them, so only those of a like length go together.
        alike[lookback, model["dense"].shape[1:], (len(rwe) - lookback).bit_length()].append(index)
    results = {}
    for (lookback, _, _), members in alike.items():
        predicted = _predict([jobs[index] for index in members], lookback)
        for index, expected in zip(members, predicted, strict=True):
            model, rwe = jobs[index]
            sigmas = (rwe[lookback:] - expected - model["error_mean"]) / model["error_spread"]
            skill = model["spread"] / model["error_spread"]
            missed = (skill > Forecast.LIMIT) & (np.abs(sigmas) > skill)
            single = expected.astype(np.float32), sigmas.astype(np.float32)
            results[index] = Forecast(*single, missed.sum(axis=(1, 2)) > 0)
    return [results[index] for index in range(len(jobs))]


@torch.inference_mode()
def _predict(jobs: list[tuple[Arrays, Floats]], lookback: int) -> list[Floats]:
    """In double precision, so that the shape of a batch cannot move a rounded result."""
    weights = {
        name: torch.from_numpy(np.concatenate([model[name] for model, _ in jobs], dtype=np.float64))
        for name in jobs[0][0]
    }
    firsts = np.cumsum([0, *(rwe.shape[1] for _, rwe in jobs)])
    stacked = np.zeros((firsts[-1], max(len(rwe) for _, rwe in jobs) - 1, jobs[0][1].shape[2]))
    for first, (_, rwe) in zip(firsts, jobs, strict=False):
        stacked[first : first + rwe.shape[1], : len(rwe) - 1] = rwe[:-1].swapaxes(0, 1)
    history = torch.from_numpy(stacked).unfold(1, lookback, 1).transpose(2, 3)
    parts = history.split(max(1, _CHUNK // len(stacked)), dim=1)
    predicted = torch.cat([forward(weights, part) for part in parts], dim=1).numpy()
    return [
        predicted[first : first + rwe.shape[1], : len(rwe) - lookback].swapaxes(0, 1)
        for first, (_, rwe) in zip(firsts, jobs, strict=False)
    ]
