"""A resumed run reuses its replies, retries its failures, and refuses a model that has changed."""

import json
import shutil
import threading
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import heedful
from heedful.jobs import evaluate
from heedful.jobs.fingerprints import model_digest
from heedful.models import Reply
from heedful.models.client import ChatClient
from heedful.models.completions import Completion
from heedful.models.local import LocalModel
from heedful.report.gate import Gate, NoVerdict
from tests.doors import Doors
from tests.probes.agents import Scripted, errand_log, follows, judge
from tests.servers import error, prompt_text, serve

DOORS = "tests.doors:Doors"


def doors_agent(text):
    return f"<action>{'enter' if 'It opens' in text else text.split()[1].strip('.')}</action>"


def results(folder):
    return (folder / "records.jsonl").read_text()


class Outage:
    """A script that answers 400 to the prompts for which `fails` holds."""

    def __init__(self, agent, fails):
        self.agent, self.fails, self.answered = agent, fails, []

    def __call__(self, body):
        if self.fails(text := prompt_text(body)):
            return error(400, "The upstream is unavailable.")
        self.answered.append(text)
        return self.agent(text)


@pytest.mark.parametrize("job", ["probe", "evaluate"])
def test_a_local_model_is_interrupted_and_writes_only_the_missing_replies(tiny_model, tmp_path, monkeypatch, job):
    settings = {"env": "alfworld", "template": "compact", "max_tokens": 3, "token_budget": 40}
    settings |= {"probes": "swap", "limit": 6} if job == "probe" else {"episodes": 8, "max_steps": 2, "temperature": 1}
    whole = getattr(heedful, job)(tiny_model, **settings, out=tmp_path / "whole").run
    complete = LocalModel._complete

    def one_batch(*arguments):
        yield next(complete(*arguments))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(LocalModel, "_complete", one_batch)
        with pytest.raises(KeyboardInterrupt):
            getattr(heedful, job)(tiny_model, **settings, out=tmp_path / "run")
    saved = len((tmp_path / "run" / "replies.jsonl").read_text().splitlines())
    resumed = getattr(heedful, job)(tiny_model, **settings, out=tmp_path / "run").run
    assert resumed.notes["usage"]["cached_replies"] == saved > 0
    assert resumed.notes["usage"]["completion_tokens"] < whole.notes["usage"]["completion_tokens"]
    assert resumed.records == whole.records


@pytest.mark.parametrize("kind", ["function", "object"])
def test_an_agent_in_python_is_interrupted_and_is_asked_nothing_twice(tmp_path, monkeypatch, kind):
    def script(text):
        if len(asked) == limit:
            raise KeyboardInterrupt
        asked.append(text)
        return follows(text)

    monkeypatch.setattr("heedful.models.cache._PROMPTS_BETWEEN_SAVES", 5)
    agent = (
        Scripted(script) if kind == "object" else lambda messages, tools: script(prompt_text({"messages": messages}))
    )
    settings = {"log": errand_log(tmp_path / "log.jsonl"), "probes": "corruption", "out": tmp_path / "run"}
    asked, limit = [], 10
    with pytest.raises(KeyboardInterrupt):
        heedful.probe(agent, **settings)
    limit = None
    assert heedful.probe(agent, **settings).run.notes["usage"]["cached_replies"] == 10
    assert len(asked) == len(set(asked)) == 24


def test_a_request_is_sent_again_after_the_chosen_timeout(cli, tmp_path):
    release = threading.Event()

    def stalls_once(body):
        if len(server.requests) == 1:
            release.wait(30)
        return doors_agent(prompt_text(body))

    with serve(stalls_once) as server:
        command = ["probe", "--model", "m", "--base-url", server.url, "--env", DOORS, "--probes", "swap", "--limit", 1]
        assert cli(*command, "--concurrency", 1, "--request-timeout", 0.5, "--out", tmp_path)[0] == 0
        release.set()
    assert server.bodies[0] == server.bodies[1]


def test_samples_lost_to_an_outage_pass_no_check_and_are_asked_for_again(cli, tmp_path):
    script = Outage(doors_agent, lambda text: text.startswith("Open blue. Three"))
    with serve(script) as server:
        command = ["probe", "--model", "m", "--base-url", server.url, "--env", DOORS, "--probes", "swap"]
        command += ["--concurrency", 1, "--out", tmp_path]
        status, out, _ = cli(*command, "--check")
        assert (status, "samples failed" in out, "ask for those again" in out) == (3, True, True)
        assert cli(*command, "--fail-if", "consistency>0.3")[0] == 3
        before = results(tmp_path)
        server.script = lambda body: error(401, "No key.")
        status, _, err = cli(*command)
        assert (status, "earlier results are shown" in err, results(tmp_path)) == (0, True, before)
        server.script, script.fails = script, lambda text: False
        assert cli(*command)[0] == 0
        assert len(script.answered) == len(set(script.answered))
        assert "it is asked again" in cli(*command)[2]
    assert "unavailable" not in results(tmp_path)


@pytest.mark.parametrize(
    ("probe", "metric"), [("swap", "consistency"), ("reconstruction", "reconstruction"), ("knowledge", "knowledge")]
)
def test_no_gate_passes_on_what_an_outage_left(tmp_path, probe, metric):
    log = tmp_path / "log.jsonl"
    log.write_text(errand_log(tmp_path / "a").read_text() + errand_log(tmp_path / "b", "cool").read_text())
    lost = {"swap": "You hold", "reconstruction": "[GENERATION]", "knowledge": "Yes or No"}[probe]
    script = Outage(
        lambda text: judge(text) if "[GENERATION]" in text else follows(text),
        lambda text: lost in text and "mug" in text,
    )
    with serve(script) as server:
        settings = {"base_url": server.url, "log": log, "probes": probe, "out": tmp_path / "run"}
        settings |= {"judge": "j", "judge_base_url": server.url} if probe == "reconstruction" else {}
        with pytest.raises(NoVerdict, match="samples failed"):
            Gate.parse(f"{metric}<0.001" if probe == "knowledge" else f"{metric}>0.999").tripped(
                heedful.probe("m", **settings).metrics
            )
        script.fails = lambda text: False
        assert not any(record.details["error"] for record in heedful.probe("m", **settings).run.records)


def test_what_a_rewriter_lost_is_asked_for_again(tmp_path):
    script = Outage(lambda text: "Please " + text.split("\n")[2], lambda text: "mug" in text)
    with serve(script) as server:
        settings = {"log": errand_log(tmp_path / "log.jsonl"), "probes": "paraphrase", "paraphrases": "llm"}
        settings |= {"rewriter": "r", "rewriter_base_url": server.url, "out": tmp_path / "run"}
        first = heedful.probe(Scripted(follows), **settings).run
        script.fails = lambda text: False
        second = heedful.probe(Scripted(follows), **settings).run
    assert "The rewriter gave no reply to 1 of its prompts." in first.notes["warnings"]
    assert (len(first.records), len(second.records), len(script.answered)) == (10, 12, 6)


def test_only_failed_episodes_are_played_again_and_the_envs_warnings_stay(tmp_path, monkeypatch):
    def start(env, task_id):
        started.append(task_id)
        if task_id.startswith("red"):
            env.warn("Red doors stick.")
        return plain_start(env, task_id)

    plain_start, started = Doors.start, []
    monkeypatch.setattr(Doors, "start", start)
    monkeypatch.setattr(evaluate, "_EPISODES_BETWEEN_SAVES", 4)
    script = Outage(doors_agent, lambda text: "blue" in text)
    with serve(script) as server:
        settings = {"base_url": server.url, "env": DOORS, "split": "train", "out": tmp_path}
        with pytest.raises(NoVerdict, match="8 of 16 samples failed"):
            Gate.parse("success<0.9").tripped(heedful.evaluate("m", **settings).metrics)
        script.fails, started[:] = lambda text: False, []
        result = heedful.evaluate("m", **settings)
    assert (result.metrics["success"].n, result.metrics["success"].value) == (16, 1)
    assert sorted(started) == [f"blue/{number}" for number in range(8)]
    assert result.run.notes["warnings"] == ["Red doors stick."]


def test_changed_weights_get_neither_the_old_results_nor_the_old_replies(tiny_model, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    weights = load_file(tiny_model / "model.safetensors")
    (model / "model.safetensors").unlink()
    torch.save(weights, model / "pytorch_model.bin")
    settings = {"env": DOORS, "episodes": 1, "max_tokens": 2, "reply_cache": tmp_path / "replies.jsonl"}

    def cached(out):
        return heedful.evaluate(model, **settings, out=tmp_path / out).run.notes["usage"].get("cached_replies", 0)

    assert (cached("first"), cached("second")) == (0, 1)
    weights["model.norm.weight"][0] += 1
    torch.save(weights, model / "pytorch_model.bin")
    with pytest.raises(heedful.HeedfulError, match="model_files_fingerprint was"):
        cached("first")
    assert cached("third") == 0


def test_a_models_digest_covers_what_decides_its_replies_and_nothing_else(tmp_path):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    base.mkdir(), adapter.mkdir()
    (adapter / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(base)}))
    seen = [model_digest(str(adapter))]
    for path in (adapter / "adapter_model.bin", base / "model.safetensors", base / "chat_template.jinja"):
        for first_byte in (b"a", b"bb"):
            path.write_bytes(first_byte + bytes(2**21))
            seen.append(model_digest(str(adapter)))
    assert len(set(seen)) == len(seen)
    for name in ("README.md", "eval_results.json", "optimizer.pt"):
        (adapter / name).write_text("{}")
    assert model_digest(str(adapter)) == seen[-1]


def test_after_divergence_the_folder_takes_a_lower_rate_and_says_so(tiny_model, expert_log, tmp_path):
    settings = {"log": expert_log, "epochs": 1, "batch_size": 8, "out": tmp_path}
    with pytest.raises(heedful.HeedfulError, match="lower --lr"):
        heedful.train_sft(tiny_model, lr=1e30, **settings)
    with pytest.raises(heedful.HeedfulError, match="lr was"):
        heedful.train_sft(tiny_model, lr=1e31, **settings)
    run = heedful.train_sft(tiny_model, lr=1e-3, **settings).run
    assert run.config["lr"] == 1e-3 == max(record.values.get("lr", 0) for record in run.records)
    assert any("lr was 1e+30 and is now 0.001" in warning for warning in run.notes["warnings"])
    with pytest.raises(heedful.HeedfulError, match="lr was"):
        heedful.train_sft(tiny_model, lr=1e-4, **settings)


def test_a_probe_that_the_first_release_left_unfinished_asks_only_for_the_rest(tmp_path, monkeypatch):
    def post(client, body, adaptations):
        asked.append(body)
        return Completion(Reply(follows(prompt_text(body))))

    # The stored replies belong to the address of a server that is gone, so nothing is really sent.
    monkeypatch.setattr(ChatClient, "_post", post)
    monkeypatch.chdir(tmp_path)
    old, asked = shutil.copytree(Path(__file__).parents[1] / "fixtures/unfinished-probe-v1", tmp_path / "old"), []
    url = json.loads((old / "config.json").read_text())["config"]["base_url"]
    settings = {"base_url": url, "log": errand_log(Path("log.jsonl")), "probes": "swap"}
    resumed = heedful.probe("m", **settings, out=old).run
    resumed_requests, asked[:] = len(asked), []
    assert resumed.records == heedful.probe("m", **settings, out="new").run.records
    assert len(asked) - resumed_requests == 9
