"""Switch off what libraries report about their use. This runs when chartground is imported."""

import os
import sys

# Each switch is an environment variable, which its library copies into a constant on import.
_SWITCHES = (
    ("huggingface_hub.constants", "HF_HUB_DISABLE_TELEMETRY", True),
    ("huggingface_hub.constants", "HF_HUB_DISABLE_UPDATE_CHECK", True),
    ("datasets.config", "HF_UPDATE_DOWNLOAD_COUNTS", False),
)


def switch_off_telemetry() -> None:
    for module, name, value in _SWITCHES:
        os.environ[name] = str(int(value))
        if module in sys.modules:
            setattr(sys.modules[module], name, value)
