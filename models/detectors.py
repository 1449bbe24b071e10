"""The detectors that a plant file can name."""

from brinell.models.aad_adp import AadAdp
from brinell.models.aad_adp_paper import PaperAadAdp
from brinell.models.detector import Detector, Task
from brinell.models.reduced import Reduced

_UNREDUCED: dict[str, type[Detector]] = {"aad-adp": AadAdp, "aad-adp-paper": PaperAadAdp}


def make_detector(task: Task) -> Detector:
    plain = task.settings.reducing == "none" and _UNREDUCED.get(task.settings.method)
    return plain(task) if plain else Reduced(task)
