"""The detectors that a plant file can name."""

from brinell.models.detector import Detector, Task
from brinell.models.reduced import AAD_ADP, Reduced


def make_detector(task: Task) -> Detector:
    plain = task.settings.reducing == "none" and AAD_ADP.get(task.settings.method)
    return plain(task) if plain else Reduced(task)
