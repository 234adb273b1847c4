"""The Ollama that run.sh installed, on a free loopback port and with a home of its own."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

MODELFILE = '''FROM {weights}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
'''


@pytest.fixture(scope="session")
def settings(tmp_path_factory):
    """The `summarize` section that reaches it."""
    if "OLLAMA_TEST_FOLDER" not in os.environ:
        pytest.fail("Run these tests with `make test-ollama`.")
    folder, home = Path(os.environ["OLLAMA_TEST_FOLDER"]), tmp_path_factory.mktemp("ollama")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    program = folder / "env/bin/ollama"
    place = {"cwd": home, "env": {"HOME": str(home), "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}}
    (home / "Modelfile").write_text(MODELFILE.format(weights=folder / "model"))
    log = home / "log"
    with log.open("w") as errors:
        server = subprocess.Popen([program, "serve"], stdout=errors, stderr=errors, start_new_session=True, **place)
    try:
        while f"Listening on {address}" not in log.read_text():
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
        subprocess.run([program, "create", "smol", "--file", "Modelfile"], check=True, capture_output=True, **place)
        # One thread, as Ollama's threads spin while they wait for each other on a busy machine.
        options = {"num_thread": 1}
        yield {"enabled": True, "url": f"http://{address}", "model": "smol", "options": options, "time_budget": 300}
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
