import os
import subprocess
import sys

import pytest

HUB = "from huggingface_hub.utils import build_hf_headers"
REPORT = "print(build_hf_headers(token=False)['user-agent'])"


@pytest.mark.parametrize("imports", [f"import chartground; {HUB}", f"{HUB}; import chartground"])
def test_the_hub_is_told_nothing_about_this_machine_whichever_is_imported_first(imports):
    state = "from huggingface_hub import constants; assert constants.HF_HUB_DISABLE_TELEMETRY"
    environment = {k: v for k, v in os.environ.items() if "TELEMETRY" not in k and "TRACK" not in k}
    code = f"{imports}; {state}; {REPORT}"
    agent = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert "hf_hub/" in agent
    assert "torch/" not in agent
