"""Our own lesion detector: its network and weights, and the measures and outlines from its maps.

The subpackage `train` reproduces the weights. No workflow job imports it.
"""

from pathlib import Path

KINDS = ("microaneurysm", "haemorrhage", "hard exudate", "soft exudate")
"""The channels of the detector's map."""
SIZE = 512
"""The side of the crops that it was trained on. Its map has half that side."""
SIZE_STEP = 32
WEIGHTS = Path(__file__).with_name("detector.safetensors")
TRAINED_ON = Path(__file__).with_name("trained_on.safetensors")
"""Records that recognise the photographs that it was trained on."""
CREDIT = (
    "The lesion detector's weights are CC BY 4.0, as is IDRiD, on which they were trained (Porwal"
    " et al., Data 3(3):25, 2018, doi:10.3390/data3030025)."
)
