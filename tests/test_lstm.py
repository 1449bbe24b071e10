import threading
from datetime import timedelta

import numpy as np
import pytest
import torch
from bytewax.testing import TestingSource

from brinell.core.outcomes import Assessed
from brinell.core.settings.plant import Lstm
from brinell.models.forecast import lstm, lstm_training
from brinell.models.numerics.side_by_side import stack_of_one
from brinell.operators.training import Trainer
from support import blocks, hum, profile, run_flow

SETTINGS = Lstm()
LOOKBACK = SETTINGS.lookback


def cycle(count, seed=0, phases=3, series=2):
    """RWE that goes round a machine cycle."""
    rng = np.random.default_rng(seed)
    energy = np.exp(rng.normal(0, 0.5, (phases, series, 6))[np.arange(count) % phases])
    energy *= 1 + 0.03 * rng.standard_normal(energy.shape)
    return energy / energy.sum(axis=2, keepdims=True)


def forecast(model, rwe):
    history, rwe = np.split(np.array(rwe, float), model["lookback"])
    return lstm.forecast_each(lstm.forecaster(model, history), stack_of_one(len(rwe)).spans, rwe)


@pytest.fixture(scope="module")
def model():
    return lstm_training.train(cycle(500), 500, SETTINGS)


def tensors_of(model, series):
    arrays = {name: array[series] for name, array in model.items() if name != "lookback"}
    return {name: torch.tensor(array, requires_grad=True) for name, array in arrays.items()}


def torch_forecast(own, history):
    """From [step, sequence, band], by three of torch's own LSTM layers and a softmax."""
    size, named = len(own["dense"]), {}
    halved = torch.tensor([1, 1, 0.5, 1]).repeat_interleave(size)
    for layer in range(3):
        named[f"weight_ih_l{layer}"] = (own[f"input{layer}"] * halved).T
        named[f"weight_hh_l{layer}"] = (own[f"recurrent{layer}"] * halved).T
        named[f"bias_ih_l{layer}"] = own[f"bias{layer}"][0] * halved
        named[f"bias_hh_l{layer}"] = torch.zeros(4 * size)
    standard = (torch.tensor(history).float() - own["centre"]) / own["spread"]
    hidden, _ = torch.func.functional_call(torch.nn.LSTM(6, size, 3), named, standard)
    return (hidden[-1] @ own["dense"] + own["dense_bias"]).softmax(dim=1)


def histories(rwe, lookback):
    """[step, sequence, series, band]."""
    return np.stack([rwe[step : step - lookback] for step in range(lookback)])


def test_the_gradients_are_those_that_torch_finds(model):
    history, slope = histories(cycle(40), LOOKBACK), cycle(40 - LOOKBACK, seed=1)
    standard = ((history - model["centre"]) / model["spread"]).astype(np.float32)
    ours = lstm_training.gradients(
        model, np.moveaxis(standard, 1, 3), lambda _: np.moveaxis(slope, 0, 2)
    )
    own = tensors_of(model, 1)
    (torch_forecast(own, history[:, :, 1]) * torch.tensor(slope[:, 1])).sum().backward()
    assert len(ours) == 11
    for name, found in ours.items():
        np.testing.assert_allclose(found[1], own[name].grad, atol=1e-3 * np.abs(found[1]).max())


def test_it_learns_a_cycle_and_flags_a_skipped_step(model):
    rwe = cycle(3000)
    normal = forecast(model, rwe)
    assert np.mean((normal.rwe - rwe[LOOKBACK:]) ** 2) < rwe.var(axis=0).mean() / 10
    assert normal.flags.mean() < 0.01
    skipped = forecast(model, np.delete(rwe, 100, axis=0))
    assert skipped.flags[100 - LOOKBACK].mean() > 0.5


def test_on_noise_about_one_band_in_370_is_flagged():
    rwe = cycle(20_000, phases=1)
    model = lstm_training.train(rwe[:500], 500, SETTINGS)
    assert 0.001 < forecast(model, rwe[500:]).flags.mean() < 0.006


@pytest.mark.parametrize(
    "settings", [Lstm(loss="mae"), Lstm(hidden=5, lookback=1), Lstm(hidden=1, lookback=9)]
)
def test_the_kernel_agrees_with_torch_and_with_itself_in_any_batch(settings):
    rwe, back = cycle(300, series=3), settings.lookback
    model = lstm_training.train(rwe, 300, settings, epochs=5)
    whole = forecast(model, rwe).rwe
    theirs = torch_forecast(tensors_of(model, 2), histories(rwe, back)[:, :, 2])
    np.testing.assert_allclose(whole[:, 2], theirs.detach(), atol=1e-5)
    for at in (0, 37, 200):
        np.testing.assert_array_equal(forecast(model, rwe[at : at + back + 1]).rwe[0], whole[at])


def test_training_repeats_exactly(model):
    np.testing.assert_equal(lstm_training.train(cycle(500), 500, SETTINGS), model)


@pytest.mark.parametrize("count", [3, 12, 200])
def test_a_series_with_too_little_data_forecasts_nothing(count):
    rwe = cycle(count)
    rwe[:, 0] = np.nan
    model = lstm_training.train(rwe, count, SETTINGS)
    found = forecast(model, cycle(50))
    assert np.isnan(found.rwe[:, 0]).all()
    assert np.isfinite(found.rwe[:, 1]).all() == (count == 200)
    assert not found.flags[:, 0].any()


def forecasts(run):
    return run.column(lambda a: a.forecast.score if a.forecast else np.full(len(a.rows), np.nan))


def test_a_late_model_stalls_no_other_machine_and_changes_no_result():
    class Late(Trainer):
        """Its one thread is busy until the other machine's windows are all through."""

        def __init__(self):
            super().__init__(patient=False)
            self.free = threading.Event()
            self.start("lstm", self.free.wait)

    trainer, slow = Late(), profile(lstm={"enabled": True})
    messages = blocks(hum(200), 2000) + blocks(hum(200), 2000, machine="other")

    def release():
        yield from messages
        yield TestingSource.PAUSE(timedelta(seconds=0.5))
        trainer.free.set()
        trainer.start("lstm", int).result()
        yield TestingSource.PAUSE(timedelta(seconds=0.5))
        yield from blocks(hum(1), machine="other")

    run = run_flow(release(), slow, profile("other"), batch=1, trainer=trainer)
    order = [(a.machine, bool(a.forecast)) for a in run.outcomes if isinstance(a, Assessed)]
    assert order[: order.index(("m", True))].count(("other", False)) == len(messages) // 2

    prompt = forecasts(run_flow(messages, slow, profile("other")))
    np.testing.assert_array_equal(forecasts(run), prompt)
    assert np.isfinite(prompt).argmax() == 100 + SETTINGS.handover
