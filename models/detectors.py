"""The detectors that a plant file can name."""

from brinell.models.aad_adp import AadAdp
from brinell.models.aad_adp_paper import PaperAadAdp
from brinell.models.detector import Detector

DETECTORS: dict[str, type[Detector]] = {"aad-adp": AadAdp, "aad-adp-paper": PaperAadAdp}
