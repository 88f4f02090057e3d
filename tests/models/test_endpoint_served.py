"""The endpoint against a real server, `transformers serve`, with a real model."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from heedful.errors import HeedfulError
from heedful.models import Sampling
from heedful.models.endpoint import Endpoint
from heedful.records import Prompt

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FRANCE = Prompt.plain("What is the capital of France?")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    pytest.importorskip("uvicorn", reason='pip install "transformers[serving]"')
    try:
        snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"], etag_timeout=30)
    except OSError:
        pytest.skip(f"{MODEL} cannot be downloaded")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL, "--host=127.0.0.1", f"--port={port}"]
    command += ["--device=cpu", "--dtype=float32", "--max-model-len=128"]
    log = tmp_path_factory.mktemp("serve") / "log"
    with log.open("w") as file:
        server = subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}, stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + 300
        while "Uvicorn running" not in log.read_text():
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


def test_a_real_server_answers_stops_and_cuts_off(url):
    model = Endpoint(MODEL, url)
    [whole] = model.generate([FRANCE], Sampling(12, stop=()))
    [stopped] = model.generate([FRANCE], Sampling(12, stop=("France",)))
    [short] = model.generate([FRANCE], Sampling(3))
    assert (whole.text, whole.cut_off) == ("The capital of France is Paris.", False)
    assert stopped.text == "The capital of France"
    assert (short.text, short.cut_off) == ("The capital of", True)
    assert (model.usage["requests"], model.usage["completion_tokens"]) == (2, 8 + 3)


def test_a_real_server_samples_by_the_seed(url):
    models = (Endpoint(MODEL, url, extra_body={"generation_config": '{"do_sample": true}'}) for _ in range(2))
    first, again = (model.generate([FRANCE] * 2, Sampling(4, 2.0), [1, 2]) for model in models)
    assert first == again
    assert first[0] != first[1]


def test_the_errors_of_a_real_server_are_told_apart(url):
    [reply] = Endpoint(MODEL, url).generate([Prompt.plain("word " * 200)], Sampling(2))
    assert "128" in reply.error
    with pytest.raises(HeedfulError, match="Check --model"):
        Endpoint("another", url).generate([FRANCE], Sampling(2))
    with pytest.raises(HeedfulError, match="ends in /v1"):
        Endpoint(MODEL, url.removesuffix("/v1")).generate([FRANCE], Sampling(2))
