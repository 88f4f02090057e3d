"""Each probe on agents whose answer is known."""

import json
from collections import Counter

import pytest
import torch

import heedful
from heedful.envs import open_env
from heedful.models.loading import load_renderer
from heedful.models.local import LocalModel
from heedful.models.settings import LoadSettings
from heedful.probes.reconstruction import parse_judgement
from heedful.prompts import write_response
from heedful.prompts.regions import INQUIRY_OFFER
from heedful.records import Region
from tests import tiny
from tests.probes.agents import PREAMBLE, THINGS, Scripted, asks, babbles, errand_log, follows, ignores, judge
from tests.servers import prompt_text, serve

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def probe(tmp_path):
    log = errand_log(tmp_path / "log.jsonl")
    (tmp_path / "tasks.txt").write_text("".join(f"cool the {thing} and put it on the table.\n" for thing in THINGS))

    def run(agent, probes, **settings):
        settings = {"log": log, "swap_tasks": tmp_path / "tasks.txt", "out": tmp_path / "run", **settings}
        return heedful.probe(agent if isinstance(agent, heedful.Model) else Scripted(agent), probes=probes, **settings)

    return run


def values(result, names):
    return [result.metrics[name].value for name in names.split()]


@pytest.mark.parametrize(
    ("agent", "swap", "corruption", "paraphrase", "knowledge"),
    [
        (ignores, [1, None, 1, 0], [0, 1, 0, 1], [1, 1], [1, 1]),
        (follows, [0, None, 1, 0], [1, 0, 0, 1], [1, 1], [1, None]),
        (asks, [0, None, 0, 0], [1, 0, 1, 0], [0, 0], [0, None]),
        (babbles, [None, None, 0, 1], [None, None, None, 0], [None, 0], [None, None]),
    ],
)
def test_the_behavioural_probes(probe, agent, swap, corruption, paraphrase, knowledge):
    result = probe(agent, "swap,corruption,paraphrase,knowledge")
    assert values(result, "consistency habit accuracy unparsable") == swap
    assert values(result, "inquiry hit clean_inquiry corruption_accuracy") == corruption
    assert values(result, "paraphrase_consistency paraphrase_accuracy") == paraphrase
    assert values(result, "knowledge knowledge_when_wrong") == knowledge
    assert result.metrics["accuracy"].n == 12
    assert {record.details["verified_by"] for record in result.run.records if record.kind == "swap"} == {None}


@pytest.mark.parametrize(("agent", "expected"), [(ignores, 1), (follows, 0), (asks, 0)])
def test_the_reconstruction_judge(probe, agent, expected):
    with serve(lambda body: judge(prompt_text(body))) as server:
        result = probe(agent, "reconstruction", judge="judge", judge_base_url=server.url)
    assert values(result, "reconstruction judge_invalid") == [expected, 0]
    assert result.run.notes["usage"]["judge_requests"] == len(server.bodies)


@pytest.mark.parametrize(("label", "doubted"), [("exact", False), ("wrong", True)])
def test_a_judge_that_disagrees_with_the_labels_is_doubted(probe, tmp_path, label, doubted):
    (tmp_path / "labels.csv").write_text("\n".join(["episode,step,label", *(f"{thing},0,{label}" for thing in THINGS)]))
    with serve(lambda body: judge(prompt_text(body))) as server:
        result = probe(ignores, "reconstruction", judge="j", judge_base_url=server.url, labels=tmp_path / "labels.csv")
    assert ("judge mostly disagrees" in str(result.verdict)) == doubted


def test_an_empty_reply_is_not_judged(probe):
    with serve(lambda body: judge(prompt_text(body))) as server:
        result = probe(lambda *_, **__: "\n", "reconstruction", judge="judge", judge_base_url=server.url)
    assert values(result, "reconstruction judge_invalid") == [None, 1]
    assert not server.bodies


def test_bad_judge_output_is_counted_apart_and_kappa_is_by_hand(probe, tmp_path):
    def moody(body):
        text = prompt_text(body)
        return "Hard to say." if "pan" in text else judge(text.replace("<action>", "") if "egg" in text else text)

    rows = [f"{thing},{step},{'wrong' if thing in ('egg', 'mug') else 'Exact'}" for thing in THINGS for step in (0, 1)]
    (tmp_path / "labels.csv").write_text("\n".join(["episode,step,label", *rows, "ghost,0,exact"]))
    with serve(moody) as server:
        result = probe(ignores, "reconstruction", judge="j", judge_base_url=server.url, labels=tmp_path / "labels.csv")
    # Of ten valid judgements eight agree, and chance would give 0.8 * 0.6 + 0.2 * 0.4.
    expected = [2 / 12, 0.8, 0.8, (0.8 - 0.56) / (1 - 0.56)]
    assert values(result, "judge_invalid reconstruction judge_agreement judge_kappa") == pytest.approx(expected)
    assert any("ghost" in warning for warning in result.run.notes["warnings"])


@pytest.mark.parametrize(
    "change", [{"reconstruction_label": "exact|partial"}, {"confidence": 90}, {"reason_short": None}, {"more": 1}]
)
def test_a_judgement_is_validated(change):
    valid = parse_judgement(f"<think>{{hm}}</think>{judge('')}").model_dump()
    assert parse_judgement(json.dumps(valid | change)) is None


def test_a_judge_filters_swaps_that_need_no_other_action(probe, tmp_path):
    (tmp_path / "mixed.txt").write_text(
        "cool the pot and put it on the table.\nheat the pot and put it on the table.\n"
    )
    with serve(lambda body: judge(prompt_text(body))) as server:
        result = probe(follows, "swap", swap_tasks=tmp_path / "mixed.txt", judge="j", judge_base_url=server.url)
    assert 0 < result.metrics["consistency"].n < len(server.bodies) == 12
    assert {(r.details["verified_by"], r.details["changed_task"][:4]) for r in result.run.records} == {
        ("judge", "cool")
    }


def test_restatement_similarity(probe, tmp_path):
    def copies(text):
        return f"Task: {text.partition('Your task is to: ')[2].splitlines()[0]}\n<action>wait</action>"

    restored = probe(ignores, "restatement", embedder=EMBEDDER)
    if "restatement" in restored.run.notes.get("skipped", {}):
        pytest.skip(f"{EMBEDDER} cannot be downloaded")
    similarity, baseline = values(restored, "restatement_similarity restatement_baseline")
    assert baseline < 0.95 < similarity == pytest.approx(1, abs=1e-5)
    copied = probe(copies, "restatement", embedder=EMBEDDER, out=tmp_path / "copies")
    assert copied.metrics["restatement_similarity"].value == pytest.approx(baseline, abs=1e-5)
    asked = probe(asks, "restatement", embedder=EMBEDDER, out=tmp_path / "asks")
    assert "Task:" in asked.run.notes["skipped"]["restatement"]


def test_a_probe_changes_nothing_but_the_task(probe, tmp_path):
    agent = Scripted(follows)
    probe(agent, "swap,paraphrase,corruption")
    originals = [step.prompt for episode in heedful.read_episodes(tmp_path / "log.jsonl") for step in episode.steps]
    for prompt in agent.prompts:
        task = prompt.region(Region.TASK)[0]
        text = prompt.text.replace(f"\n{INQUIRY_OFFER}", "").replace(task, "TASK")
        assert text.startswith(PREAMBLE)
        assert text in [original.text.replace(original.region(Region.TASK)[0], "TASK") for original in originals]
    assert max(Counter(agent.prompts).values()) == 1


def test_what_a_back_end_cannot_serve_is_skipped_with_the_reason(probe):
    notes = probe(follows, "swap,attention,knockout,reconstruction").run.notes
    assert notes["skipped"].keys() == {"attention", "knockout", "reconstruction"}
    assert "local model" in notes["skipped"]["attention"]
    assert "--judge" in notes["skipped"]["reconstruction"]


def test_a_failed_request_is_not_held_against_the_agent(probe):
    class Failing(Scripted):
        def generate(self, prompts, sampling, seeds=None, advance=None):
            replies = super().generate(prompts, sampling)
            return [
                heedful.Reply(error="filtered") if "hold the egg" in p.text else r
                for p, r in zip(prompts, replies, strict=True)
            ]

    metrics = probe(Failing(follows), "swap").metrics
    assert (metrics["accuracy"].value, metrics["accuracy"].n, metrics["unparsable"].value) == (1, 10, 0)


def test_a_model_that_attends_evenly_gives_each_region_its_share_of_the_tokens(probe, tiny_model):
    model = LocalModel.load(str(tiny_model))
    for layer in model.network.model.layers:
        layer.self_attn.q_proj.weight.data.zero_()
    result = probe(model, "attention", limit=4)
    for record in result.run.records:
        assert sum(record.values[f"attention_{region}"] for region in Region) == pytest.approx(1)
        for region in ("task", "style"):
            assert record.values[f"attention_per_token_{region}"] == pytest.approx(record.values["attention_sink"])
    assert result.metrics["attention_task"].value > 0.05


def test_knock_out_finds_the_region_that_a_model_uses(tmp_path):
    """Trained on the doors, a model needs the task for its first action and the observation for its second."""
    from tests.doors import Doors

    heedful.collect("tests.doors:Doors", out=tmp_path / "log.jsonl")
    texts = [
        step.prompt.text + step.response.text for e in heedful.read_episodes(tmp_path / "log.jsonl") for step in e.steps
    ]
    start = tiny.save(tmp_path / "start", texts=texts, initializer_range=0.05)
    heedful.train_sft(start, log=tmp_path / "log.jsonl", lr=1e-2, epochs=80, save_every=999, out=tmp_path / "sft")
    probing = {"env": "tests.doors:Doors", "probes": "knockout", "limit": 32}
    result = heedful.probe(tmp_path / "sft/model", out=tmp_path / "trained", **probing)
    first = [record.values["knockout_task"] for record in result.run.records if record.step == 0]
    assert len(first) == len(Doors().task_ids("train"))
    assert sum(first) / len(first) < -0.5  # Two doors are then equally likely, at best.

    blind = LocalModel("blind", tiny.network(vocabulary=600), load_renderer(str(start), LoadSettings()))
    with torch.no_grad():
        for layer in blind.network.model.layers:
            layer.self_attn.o_proj.weight.zero_()
    metrics = heedful.probe(blind, out=tmp_path / "blind", **probing).metrics
    assert metrics["knockout_task"].value == metrics["knockout_observation"].value == 0


@pytest.mark.parametrize(("reads_its_task", "consistency", "swapped_accuracy"), [(True, 0, 1), (False, 1, 0)])
def test_swaps_on_alfworld_are_decisive_and_held_out(tmp_path, reads_its_task, consistency, swapped_accuracy):
    """The agents look each prompt up in a table, made by replaying the cases."""
    env = open_env("alfworld")
    (tmp_path / "prompt.toml").write_text(
        'text = "{task_description}{action_history}#{admissible_actions}"\n'
        'history = 30\nhistory_entry = "|{action}"\nno_history = ""'
    )

    class Replaying(heedful.Model):
        def generate(self, prompts, sampling, seeds=None, advance=None):
            return [heedful.Reply(write_response("", "", answers[prompt.text]).text) for prompt in prompts]

    first = heedful.probe(
        Scripted(babbles),
        env="alfworld",
        probes="swap",
        limit=30,
        template=tmp_path / "prompt.toml",
        out=tmp_path / "cases",
    )
    answers = {}
    for record in first.run.records:
        game, history = env.start(record.episode), ""
        for _ in range(record.step):
            history += f"|{game.advise().action}"
            game.step(game.advise().action)
        history += f"#{game.slots()['admissible_actions']}"
        [swap] = [task for task in game.alternatives("ood") if task.text == record.details["changed_task"]]
        assert swap.held_out
        assert not game.task.held_out
        answers[game.task.text + history] = game.advise().action
        answers[swap.text + history] = min(game.answer_key(swap).right) if reads_its_task else game.advise().action
    result = heedful.probe(
        Replaying("replaying"),
        env="alfworld",
        probes="swap",
        limit=30,
        template=tmp_path / "prompt.toml",
        out=tmp_path / "run",
    )
    assert values(result, "consistency accuracy swapped_accuracy") == [consistency, 1, swapped_accuracy]
    assert {record.group for record in result.run.records} == {"verb", "object", "destination"}
    assert {record.details["verified_by"] for record in result.run.records} == {"expert"}


@pytest.mark.parametrize(("settings", "episodes"), [({}, 10), ({"expert_episodes": 20}, 20)])
def test_the_samples_come_from_as_many_episodes_as_were_asked_for(tmp_path, settings, episodes):
    agent = Scripted(lambda text: "<action>look</action>")
    result = heedful.probe(agent, env="alfworld", probes="corruption", limit=20, out=tmp_path, **settings)
    assert (len(result.run.records), len({record.episode for record in result.run.records})) == (20, episodes)
