"""LiteLLM's proxy, in a virtual environment of its own."""

import json
import subprocess
import sys
from contextlib import contextmanager

from tests.real.programs import cached, serving

VERSION = "1.108.22"
KEY = "sk-made-up-0123456789"


def install(directory):
    subprocess.run([sys.executable, "-m", "venv", directory], check=True)
    subprocess.run(
        [directory / "bin/pip", "install", "-q", "--no-compile", f"litellm[proxy]=={VERSION}"], check=True
    )


@contextmanager
def litellm_proxy(address, folder, models):
    """`models` gives each name's upstream, as (LiteLLM's name for the model, base URL)."""
    program = cached(f"litellm-{VERSION}", install) / "bin/litellm"
    listed = [
        {"model_name": name, "litellm_params": {"model": model, "api_base": url, "api_key": "made-up"}}
        for name, (model, url) in models.items()
    ]
    config = {
        "model_list": listed,
        "general_settings": {"master_key": KEY},
        "router_settings": {"num_retries": 0},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    host, port = address.split(":")
    command = [program, "--config", folder / "litellm.yaml", "--host", host, "--port", port]
    # Its bundled lists, and a proxy that nothing listens at: it may reach nothing but loopback.
    environment = {"HOME": str(folder), "HTTPS_PROXY": "http://127.0.0.1:1"}
    environment |= dict.fromkeys(
        ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"), "True"
    )
    health = f"http://{address}/health/liveliness"
    with serving(command, health, folder / "litellm.log", cwd=folder, env=environment):
        yield f"http://{address}"
