"""Write four months of two simulated pumps as a historian exports them, and their maintenance log.

    python examples/make_history.py

export.csv has a row for each tag every ten minutes, in Berlin's local time, through the night on
which the clocks go back. P102's bearing runs ever hotter from 20 October until it is replaced.
P101's logged failure leaves no trace in its tags.
"""

import csv
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

START, DAYS, ROWS_A_DAY = datetime(2024, 8, 5, tzinfo=UTC), 120, 144
ONSET, REPLACED = 76, 96
"""Days."""

random = np.random.default_rng(0)
day = np.arange(DAYS * ROWS_A_DAY) / ROWS_A_DAY
running = day % 7 < 6
tags = {}
for pump in ("P101", "P102"):
    load = running * (70 + 15 * np.sin(2 * np.pi * day + random.uniform(0, 6)))
    worn = (pump == "P102") * (day < REPLACED) * np.clip((day - ONSET) / (REPLACED - ONSET), 0, 1)
    tags[f"{pump}.power", "kW"] = load + running * random.normal(0, 1, len(day))
    heat = 22 + running * (13 + 0.2 * load + 25 * worn)
    tags[f"{pump}.bearing", "degC"] = heat + random.normal(0, 0.3, len(day))

with Path("export.csv").open("w", newline="") as file:
    rows = csv.writer(file)
    rows.writerow(["tag", "timestamp", "value", "unit", "quality"])
    for (tag, unit), values in tags.items():
        for row, value in enumerate(values):
            time = (START + timedelta(minutes=10 * row)).astimezone(ZoneInfo("Europe/Berlin"))
            lost = random.random() < 0.0005
            rows.writerow(
                [
                    tag,
                    f"{time:%Y-%m-%d %H:%M}",
                    0 if lost else round(value, 2),
                    unit,
                    0 if lost else 192,
                ]
            )

Path("log.csv").write_text(
    "machine,time,what\n"
    "P101,2024-09-20 08:00,Coupling guard came loose\n"
    "P102,2024-11-09 01:00,Bearing replaced\n"
)
