"""Small training runs, and ways to compare what they made."""

import torch
from safetensors.torch import load_file

from chartground import train
from tests.support.tiny_models import DEVICE

# Large enough that a few steps move the weights well beyond the tests' tolerances.
QUICK = {"learning_rate": 1e-2, "lora_rank": 4, "dtype": "float32", "device": DEVICE}


def quick_train(method, benchmark, model, out, **settings):
    return train(method, benchmark, model, out, **(QUICK | settings))


def flags(**settings):
    """The same settings for the command line."""
    chosen = (QUICK | settings).items()
    return [str(part) for name, value in chosen for part in ("--" + name.replace("_", "-"), value)]


def weights(adapter):
    stored = load_file(adapter / "adapter_model.safetensors")
    return torch.cat([stored[name].flatten() for name in sorted(stored)])
