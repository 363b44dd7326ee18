"""How large the demo is. These make it about ten minutes on two cores."""

from typing import NamedTuple

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RATIOS = "60/15/25"
BATCH_SIZE = 3
PATIENTS = 160
EPOCHS = 2
CORFU_STEPS = 0


class DemoSize(NamedTuple):
    patients: int = PATIENTS
    epochs: int = EPOCHS
    corfu_steps: int = CORFU_STEPS
