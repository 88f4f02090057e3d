"""Settings without effect, and an environment's warnings, reach the user."""

import json
import re

import pytest

from heedful.integrations.callback import ProbeCallback
from heedful.jobs.agents import agent_kind
from heedful.jobs.configs import EvalConfig, GrpoConfig, ProbeConfig, SftConfig
from heedful.jobs.unused import unused_in_grpo, unused_in_sft, unused_settings
from heedful.train.methods import METHODS
from tests.servers import serve

URL = "http://127.0.0.1:1/v1"
LOG = {"log": "log.jsonl"}


@pytest.mark.parametrize(
    ("effective", "idle"),
    [
        (LOG | {"max_length": 99, "reply_cache": "r"}, {"extra_body": {"a": 1}, "concurrency": 2, "vllm_memory": 0.1}),
        (LOG | {"base_url": URL, "concurrency": 2, "api_key_env": "K"}, {"backend": "vllm", "precision": "bf16"}),
        (LOG | {"base_url": URL, "judge": "local", "precision": "bf16"}, {"max_length": 99, "judge_key_env": "K"}),
        (LOG | {"judge": "j", "judge_base_url": URL, "judge_key_env": "K", "concurrency": 2}, {"api_key_env": "K"}),
        (LOG | {"task_field": "a"}, {"data": "d", "template": "compact", "split": "id", "swap_split": "id"}),
        (LOG | {"limit": 3}, {"expert_episodes": 3, "request_timeout": 5}),
        ({"env": "e", "expert_episodes": 3, "base_url": URL, "request_timeout": 5}, {"task_field": "a"}),
        (LOG | {"probes": "contrast", "rewriter": "r"}, {"judge": "j", "clarify": False, "swap_tasks": "t"}),
        (LOG | {"probes": "contrast", "kinds": "value"}, {"paraphrases": "llm", "embedder": "e"}),
        (LOG | {"probes": "attention", "limit": 3}, {"max_tokens": 3, "edits": "e", "labels": "l"}),
        (LOG | {"model": "a:b"}, {"max_tokens": 3, "device": "cpu", "reply_cache": "r", "judge_base_url": URL}),
        (LOG | {"base_url": URL, "extra_body": {"max_completion_tokens": 9}}, {"max_tokens": 3}),
        ({"env": "e", "rewriter": "r", "corruptions": "llm"}, {"task_field": "a", "swap_tasks": "t", "kinds": "value"}),
        ({"env": "e", "probes": "contrast,swap", "limit": 3}, {"tolerance": 0.2, "reads": "get_*"}),
        ({"suite": "s", "tolerance": 0.2}, {"task_field": "a", "data": "d", "split": "id"}),
        ({"env": "e", "episodes": 2, "model": "expert"}, {"temperature": 1, "template": "compact", "device": "cpu"}),
        ({"env": "e", "episodes": 2, "backend": "vllm", "vllm_memory": 0.1, "temperature": 1}, {"token_budget": 9}),
    ],
)
def test_exactly_the_idle_settings_are_named(effective, idle):
    values = {"model": "m", "out": "run"} | effective | idle
    config = (EvalConfig if "episodes" in values else ProbeConfig).model_validate(values)
    assert named(unused_settings(config, agent_kind(config))) == sorted(idle)


def named(sentences):
    subjects = " ".join(re.split(" ha(?:s|ve) no effect", one)[0] for one in sentences)
    return sorted(flag.replace("-", "_") for flag in re.findall(r"--(?:no-)?([\w-]+)", subjects))


TEACHER = {"teacher": "t", "teacher_tasks": "tasks.txt", "teacher_steps": 5}
REWRITER = {"rewriter": "r", "rewriter_base_url": URL, "concurrency": 2, "reply_cache": "r"}


@pytest.mark.parametrize(
    ("effective", "idle"),
    [
        ({"lr": 0.1, "template": "compact"}, {"floor_weight": 1, "reference": "r", "neighbours": 2, "backend": "vllm"}),
        ({"method": "tpnll", "floor_weight": 1, "neighbours": 2}, {"kinds": "value", "paraphrases": "llm", **REWRITER}),
        ({"method": "coin", "paraphrases": "llm", "env": "e", "data": "d", **REWRITER}, {"split": "id", "limit": 3}),
        ({"method": "augment", "paraphrases": "crowd"}, {"data": "d", "max_tokens": 3, **REWRITER}),
        ({"method": "counterfactual", "kinds": "request", **REWRITER}, {"env": "e", "max_steps": 3, "judge": "j"}),
        ({"method": "counterfactual", "kinds": "value"}, {"rewriter": "r", "watch_every": 2, "teacher_steps": 5}),
        ({"probes": "contrast", "kinds": "request", "limit": 3, **REWRITER}, {"paraphrases": "llm", "split": "id"}),
        ({"probes": "swap", "env": "e", "split": "id", "watch_every": 2}, {"swap_tasks": "t", "eval_episodes": 2}),
        ({"eval_splits": "id", "env": "e", "eval_episodes": 2, "max_tokens": 3}, {"swap_split": "id", "limit": 3}),
        ({**TEACHER, "teacher_base_url": URL, "api_key_env": "K", "max_tokens": 3}, {"judge_base_url": URL}),
        ({**TEACHER, "teacher": "expert", "env": "e"}, {"max_tokens": 3, "reply_cache": "r", "teacher_key_env": "K"}),
        ({"save_every": 2, "lora_rank": 2, "invent": 1, "env": "e"}, {"saves": 2, "freeze_embeddings": True}),
        ({"steps": 2, "split": "id", "max_tokens": 3}, {"swap_share": 1, "neighbours": 2, "vllm_memory": 0.1}),
        ({"steps": 2, "method": "tpnll", "swap_share": 1, "backend": "vllm", "token_budget": 9}, {"limit": 3}),
        ({"steps": 2, "probes": "swap", "judge": "j", "reply_cache": "r"}, {"kinds": "value", "concurrency": 2}),
    ],
)
def test_exactly_the_idle_settings_of_training_are_named(effective, idle):
    values = {"model": "m", "out": "run"} | effective | idle
    if "steps" in values:
        sentences = unused_in_grpo(GrpoConfig.model_validate(values | {"env": "e"}))
    else:
        own_settings = {name: method.own_settings for name, method in METHODS.items()}
        sentences = unused_in_sft(SftConfig.model_validate(values | LOG), own_settings)
    assert named(sentences) == sorted(idle)


def test_the_trainers_callback_names_its_idle_settings(tmp_path, capsys):
    ProbeCallback(1, out=tmp_path, **LOG, probes="swap", max_length=99, backend="vllm", base_url=URL, split="id")
    assert named(capsys.readouterr().err.splitlines()) == ["backend", "base_url", "split"]


def assert_shown_everywhere(words, errors, folder):
    assert words in errors
    assert any(words in one for one in json.loads((folder / "summary.json").read_text())["notes"]["warnings"])
    assert words in (folder / "report.html").read_text()


def test_an_agent_that_writes_alfworlds_other_grammar_is_told(cli, tmp_path):
    def agent(body):
        text = body["messages"][-1]["content"]
        if held := re.search(r"'move (\w+ \d+) to (\w+ \d+)'", text):
            return f"<action>put {held[1]} in/on {held[2]}</action>"
        options = re.findall(r"'(take [^']+)'", text) or re.findall(r"'(go to [^']+)'", text)
        return f"<action>{options[len(text) % len(options)]}</action>"

    with serve(agent) as server:
        flags = ["--env", "alfworld", "--episodes", 3, "--max-steps", 8, "--precision", "bf16", "--out", tmp_path]
        errors = cli("eval", "--model", "m", "--base-url", server.url, *flags)[2]
    assert_shown_everywhere("in/on", errors, tmp_path)
    assert_shown_everywhere("--precision has no effect on an endpoint", errors, tmp_path)


def test_probe_and_collect_pass_on_the_warnings_of_the_environment(cli, tmp_path):
    flags = ["--template", "compact", "--data", tmp_path]
    errors = cli("collect", "desk", "--episodes", 1, *flags, "--out", tmp_path / "log.jsonl")[2]
    assert ("--template has no effect" in errors, "--data has no effect" in errors) == (True, True)
    with serve(lambda body: "Hello.") as server:
        flags += ["--env", "desk", "--probes", "paraphrase", "--limit", 2, "--out", tmp_path / "run"]
        errors = cli("probe", "--model", "m", "--base-url", server.url, *flags)[2]
    assert_shown_everywhere("--template has no effect", errors, tmp_path / "run")


@pytest.mark.parametrize(("command", "flag"), [("sft", "--floor-weight"), ("grpo", "--swap-share")])
def test_training_names_a_setting_of_another_method_and_goes_on(cli, tmp_path, tiny_model, expert_log, command, flag):
    short = {
        "sft": ["--log", expert_log, "--epochs", 1, "--batch-size", 64],
        "grpo": ["--env", "tests.doors:Doors", "--steps", 1, "--batch-size", 1, "--group-size", 2, "--max-tokens", 2],
    }
    status, _, errors = cli("train", command, "--model", tiny_model, *short[command], flag, 0.5, "--out", tmp_path)
    assert status == 0
    assert_shown_everywhere(f"{flag} has no effect without --method tpnll.", errors, tmp_path)


def test_a_prompt_that_lost_history_is_reported(cli, tmp_path, tiny_model):
    turns = [{"role": "user", "content": "Mission: shut the door"}]
    for number in range(8):
        turns += [{"role": "assistant", "content": "Action: look"}, {"role": "user", "content": f"A wall, {number}."}]
    (log := tmp_path / "log.jsonl").write_text(json.dumps({"messages": turns}))
    command = ["probe", "--model", tiny_model, "--log", log, "--probes", "paraphrase", "--max-tokens", 2]
    assert "oldest history" not in cli(*command, "--out", tmp_path / "whole")[2]
    errors = cli(*command, "--max-length", 100, "--out", tmp_path / "cut")[2]
    assert_shown_everywhere("lost their oldest history", errors, tmp_path / "cut")
