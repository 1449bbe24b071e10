"""The one word that the console gives a machine."""

import pytest

from brinell.connectors.live_status import Entry
from brinell.console.live.summary import summarise
from brinell.core.outcomes import MachineState, Status
from support import profile


@pytest.mark.parametrize(
    ("alarm", "level", "zone", "expected"),
    [
        (True, 2, 1, "worsening"),
        (False, 2, 1, "incident"),
        (False, 0, 2, "rough"),
        (False, 0, 1, "normal"),
    ],
)
def test_the_state(alarm, level, zone, expected):
    judged = 0, "", 1.0, True, True, [0, 0], {}
    state = MachineState("m", 2**62, alarm, *judged, {"zone": zone}, Status(level=level))
    assert summarise(Entry(profile(), last=state))["state"] == expected
