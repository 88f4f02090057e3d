"""Two CPU ranks over gloo, sharded with FSDP2, against one process."""

import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

import heedful
import heedful.logs
from heedful.runs import read_run
from tests import tiny

# Odd batches and a small budget give the ranks different numbers of samples and of passes. The log's last batch holds
# one sample, which leaves one rank with none.
SFT = {"epochs": 1, "lr": 1e-3, "token_budget": 250}
GRPO = {
    "env": "tests.doors:Doors",
    "steps": 3,
    "batch_size": 3,
    "group_size": 4,
    "minibatch_size": 7,
    "lr": 1e-4,
    "max_tokens": 24,
}
CASES = {
    "plain": ("train_sft", {"method": "plain", "probes": "attention", "limit": 2}),
    "tpnll": ("train_sft", {"method": "tpnll", "gradient_checkpointing": True}),
    "augment": ("train_sft", {"method": "augment", "freeze_embeddings": True}),
    "coin": ("train_sft", {"method": "coin"}),
    "lora": ("train_sft", {"method": "tpnll", "lora_rank": 2}),
    "bf16": ("train_sft", {"method": "plain", "precision": "bf16"}),
    "grpo": ("train_grpo", {"method": "plain"}),
    "grpo-tpnll": ("train_grpo", {"method": "tpnll", "eval_splits": "id", "eval_episodes": 2}),
    "grpo-lora": ("train_grpo", {"method": "tpnll", "lora_rank": 2, "batch_size": 1}),
}


def torchrun(*arguments):
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
        "-m",
    ]
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, timeout=600)


def weights(folder):
    [path] = (folder / "model").glob("*.safetensors")
    return load_file(path)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory, tiny_model, door_guesser):
    folder = tmp_path_factory.mktemp("ranks")
    episodes = tiny.expert_episodes(8)
    heedful.logs.write_episodes(folder / "log.jsonl", episodes)
    count = sum(len(episode.steps) for episode in episodes)
    size = next((size for size in range(5, count, 2) if count % size == 1), count - 1)
    reference = tiny.save(folder / "reference", "qwen3", seed=1)
    common = {
        "train_sft": {
            **SFT,
            "model": tiny_model,
            "log": folder / "log.jsonl",
            "batch_size": size,
            "reference": reference,
        },
        "train_grpo": {**GRPO, "model": door_guesser},
    }
    jobs = {
        name: (function, {**common[function], **own, "out": folder / name}) for name, (function, own) in CASES.items()
    }
    (folder / "jobs.json").write_text(json.dumps(list(jobs.values()), default=str))
    done = torchrun("tests.train.on_ranks", folder / "jobs.json")
    assert done.returncode == 0, done.stderr
    return jobs


@pytest.mark.parametrize("name", CASES)
def test_two_ranks_give_the_result_of_one(jobs, tmp_path, name):
    function, settings = jobs[name]
    alone, shared = getattr(heedful, function)(**{**settings, "out": tmp_path}).run, read_run(settings["out"])
    tolerance = 2e-2 if name == "bf16" else 1e-4
    assert len(shared.records) == len(alone.records)
    for ours, expected in zip(shared.records, alone.records, strict=True):
        assert ours.values == {
            name: None if value is None else pytest.approx(value, abs=tolerance, rel=tolerance)
            for name, value in expected.values.items()
        }
    torch.testing.assert_close(weights(settings["out"]), weights(tmp_path), atol=tolerance / 2, rtol=0)
    trained, start = (
        AutoModelForCausalLM.from_pretrained(path) for path in (settings["out"] / "model", settings["model"])
    )
    ids = torch.tensor([[3, 4, 5]])
    assert (trained(ids).logits - start(ids).logits).abs().max() > 1e-3
    if name == "tpnll":
        assert any(0 < record.values.get("active_share", 0) < 1 for record in shared.records)


def test_the_command_runs_under_torchrun_and_resumes_there(tiny_model, expert_log, tmp_path):
    flags = [
        "train",
        "sft",
        "--model",
        tiny_model,
        "--log",
        expert_log,
        "--method",
        "tpnll",
        "--epochs",
        2,
        "--lr",
        1e-3,
    ]
    killed = torchrun("--", "tests.train.dying", "update", 4, *flags, "--out", tmp_path / "two")
    assert killed.returncode != 0
    resumed = torchrun("heedful", "--", *flags, "--out", tmp_path / "two")
    assert resumed.returncode == 0, resumed.stderr
    assert (resumed.stderr.count("Resuming after step"), resumed.stdout.count("Model: ")) == (1, 1)
    heedful.train_sft(tiny_model, log=expert_log, method="tpnll", epochs=2, lr=1e-3, out=tmp_path / "one")
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=5e-5, rtol=0)
