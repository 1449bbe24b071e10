"""An incident's windows among normal ones, on the two features that part them best."""

import numpy as np

from brinell.connectors.store.commands import label_history
from brinell.connectors.store.reader import Span, StoreReader
from brinell.connectors.store.schema import Records
from brinell.console.plots.plot_data import numbers
from brinell.core.records import Floats, Ints, State, spaced
from brinell.core.settings.plant import MIN_WARMUP
from brinell.models.advisory import reasons
from brinell.models.detectors import reduction
from brinell.models.detectors.aad_adp import covariance
from brinell.models.detectors.one_class import novelty
from brinell.models.groups import FeatureGroup
from brinell.models.profile import Profile
from brinell.models.recognition.examples import as_rows
from brinell.models.recognition.recogniser import USUAL_MODEL

_GRID = 60
_SHOWN = 300


def feature_map(store: StoreReader, profile: Profile, span: Span, why: list[State]) -> State | None:
    """The boundary is that of a novelty model fitted to the normal windows on these two alone."""
    if (baseline_id := store.baseline_at(profile.name, span[0])) is None or not profile.groups[1]:
        return None
    examples, named = (
        label_history.Examples(store, profile, baseline_id),
        label_history.names(store.commands(profile.name), baseline_id),
    )
    culprits = {each["channel"] for each in why}

    def suitability(group: FeatureGroup) -> tuple[bool, bool]:
        series = {profile.layout.columns[index].series for index in group.select.columns}
        return len(group.select.columns) > 1, bool(series & culprits)

    group = max(profile.groups[1], key=suitability)

    def look(records: Records) -> Floats:
        records = spaced(records, _SHOWN)
        seen = group.select(as_rows(profile, examples.described(records)["windows"]))
        return seen[~np.isnan(seen).all(axis=1)]

    taught = examples.windows([number for number, (_, fault) in named.items() if not fault], False)
    normal = look(np.concatenate([examples.healthy_windows(list(named)), taught]))
    during = [
        each["condition"]
        for each in store.conditions(profile.name, baseline_id, span)
        if each["alarms"]
    ]
    trouble = look(examples.windows(during, True, span))
    known = np.flatnonzero(~np.isnan(np.concatenate([normal, trouble])).any(axis=0))
    if len(normal) < MIN_WARMUP or not len(trouble) or len(known) < 2:
        return None

    pair = _best_pair(normal, trouble, known)
    least = covariance.resolution(normal, group.select.logarithmic)[pair]
    centre, deviation = (
        normal[:, pair].mean(axis=0),
        np.hypot(normal[:, pair].std(axis=0), least) + 1e-12,
    )
    method = profile.machine.detection.method
    model = novelty.fit(
        method if method in novelty.KINDS else USUAL_MODEL,
        (normal[:, pair] - centre) / deviation,
        np.zeros(len(normal), int),
    )
    edges = np.linspace(
        normal[:, pair].min(axis=0) - 3 * deviation,
        normal[:, pair].max(axis=0) + 3 * deviation,
        _GRID,
    )
    grid = np.stack(np.meshgrid(*((edges - centre) / deviation).T), axis=-1).reshape(-1, 2)
    sets = {"normal": normal[:, pair], "incident": trouble[:, pair], "grid": edges}
    return {
        "axes": [
            _axis(profile, group, at, {k: v[:, side] for k, v in sets.items()})
            for side, at in enumerate(pair)
        ],
        "novelty": novelty.score(model, grid).reshape(_GRID, _GRID).round(3).tolist(),
    }


def _best_pair(normal: Floats, trouble: Floats, known: Ints) -> list[int]:
    rows, classes = (
        np.concatenate([normal, trouble])[:, known],
        np.repeat([0, 1], [len(normal), len(trouble)]),
    )
    ranked = np.argsort(-reduction.fisher(rows, classes))[:64]
    with np.errstate(invalid="ignore", divide="ignore"):
        unlike = reduction.uncorrelated(rows[:, ranked])
    return [int(known[ranked[at]]) for at in (unlike[:2] if len(unlike) > 1 else (0, 1))]


def _axis(profile: Profile, group: FeatureGroup, at: int, sets: dict[str, Floats]) -> State:
    title = reasons.title(facts := reasons.in_units(profile, group, at, np.zeros(1))[1])
    values = {
        key: numbers(reasons.in_units(profile, group, at, each)[0], 6) for key, each in sets.items()
    }
    return {
        "title": title,
        "unit": facts["unit"],
        "logarithmic": bool(group.select.logarithmic[at]),
        **values,
    }
