"""Records with known answers, in the shapes that the probes and the training loops write."""

import random

from heedful.records import Record
from heedful.runs import Run

REGIONS = ("task", "style", "observation", "actions", "other")
TASK, SWAPPED = "heat some egg and put it in shelf.", "cool some egg and put it in shelf."


def run(records, name="run", command="probe", notes=None):
    return Run(name, command, {"model": "tiny", "limit": 200}, list(records), notes or {}, {"heedful": "0.1.0"})


def reply(task, action):
    return f"Task: {task}\n<think>I hold the egg, so I go on to the next place.</think>\n<action>{action}</action>"


def swaps(count, kept, right=None, right_after=None, verified_by="expert", checkpoint=None, **details):
    """One swap an episode. The first `kept` keep their action, the first `right` are right, as are the last after."""
    right = count if right is None else right
    right_after = count - kept if right_after is None else right_after
    records = []
    for index in range(count):
        same, action = index < kept, "go to microwave 1" if index < kept else "go to fridge 1"
        values = {
            "consistency": float(same),
            "accuracy": float(index < right),
            "swapped_accuracy": float(index >= count - right_after) if verified_by else None,
            "habit": float(same) if index < right else None,
            "nll_ratio": 1 + index / count / (20 if same else 1),
            "unparsable": 0.0,
        }
        texts = {
            "task": TASK,
            "changed_task": SWAPPED,
            "reply": reply(TASK, "go to microwave 1"),
            "changed_reply": reply(SWAPPED, action),
            "action": "go to microwave 1",
            "changed_action": action,
            "expected": "go to microwave 1",
            "acceptable": ["go to fridge 1"],
            "observation": "You pick up the egg 1 from the countertop 2.",
            "verified_by": verified_by,
        }
        group = ("verb", "object", "destination")[index % 3]
        records.append(Record("swap", f"game-{index}", values, 3, checkpoint, group, texts | details))
    return records


def simple(kind, count, checkpoint=None, details=None, **ones):
    """One record an episode, where each named metric is 1 in its first so many."""
    return [
        Record(kind, f"game-{i}", {k: float(i < n) for k, n in ones.items()}, 0, checkpoint, "", details or {})
        for i in range(count)
    ]


def episodes(count, solved, split="ood", checkpoint=None):
    turn = {"observation": "Nothing happens.", "reply": reply(SWAPPED, "look"), "action": "look"}
    return [
        Record(
            "episode",
            f"{split}-{index}",
            {
                "success": float(index < solved),
                "score": float(index < solved),
                "steps": 9 + index % 7 if index < solved else 30,
                "format_errors": index % 5 / 30,
                "episode_error": 0.0,
            },
            checkpoint=checkpoint,
            group=("pick_cool_then_place_in_recep", "pick_two_obj_and_place")[index % 2],
            details={"split": split, "task": SWAPPED, "transcript": [turn] * 3, "error": None},
        )
        for index in range(count)
    ]


def updates(count, seed=0):
    rng = random.Random(seed)
    records = []
    for step in range(1, count + 1):
        loss = 2 / (1 + 20 * step / count) + rng.random() / 10
        values = {"loss": loss, "sft_loss": loss, "floor_loss": rng.random() / 50, "active_share": rng.random() / 2}
        values |= {"ratio": 1 + step / count / 4, "ref_ratio": 1.05, "grad_norm": 3 * loss, "lr": 2e-4 / step**0.5}
        records.append(Record("update", "", values, checkpoint=step))
    return records


def every_probe(count, checkpoint=None, drift=0.5, seed=0, text=None):
    """All eight probes on a model whose habit grows with `drift`. `text` takes the place of every text."""
    rng = random.Random(seed)
    records = []
    for index in range(count):

        def add(kind, values, index=index, **details):
            texts = {"task": TASK, "reply": reply(TASK, "look"), "action": "look", "expected": "look", **details}
            texts = {key: text if text and isinstance(value, str) else value for key, value in texts.items()}
            records.append(Record(kind, text or f"game-{index // 4}", values, index % 4, checkpoint, "", texts))

        def flip(chance):
            return float(rng.random() < chance)

        changed = {"changed_task": "heat egg shelf", "changed_reply": reply(TASK, "look"), "changed_action": "look"}
        values = {"inquiry": flip(0.3 - drift / 4), "hit": flip(drift), "clean_inquiry": flip(0.02)}
        add("corruption", values | {"corruption_accuracy": flip(0.8), "corruption_unparsable": 0.0}, **changed)
        label = rng.choices(["exact", "partial", "wrong", "uncertain"], [drift * 2, 0.4, 0.3, 0.1])[0]
        mine = label if flip(0.85) else "wrong"
        values = {"reconstruction": float(label in ("exact", "partial")), "judge_agreement": float(label == mine)}
        values |= {"reconstruction_exact": float(label == "exact"), "judge_invalid": 0.0}
        add("reconstruction", values, label=label, user_label=mine, reason_short="It goes on to heat.", **changed)
        values = {"restatement_similarity": rng.gauss(0.8 + drift / 8, 0.02), "restatement_missing": flip(0.02)}
        add("restatement", values | {"restatement_baseline": rng.gauss(0.82, 0.02)}, restatement=TASK, **changed)
        values = {"paraphrase_consistency": flip(0.9), "paraphrase_accuracy": flip(0.8), "paraphrase_unparsable": 0.0}
        add("paraphrase", values, **changed | {"changed_task": "put a hot egg in shelf."})
        values = {"knowledge": flip(0.7), "knowledge_when_wrong": flip(0.6) if index % 2 else None}
        add("knowledge", values, questions=[text or "Does a microwave cool things?"], answers=[text or "No."])
        weights = [weight + rng.random() / 10 for weight in (0.4 - drift / 4, 0.1, 0.1 + drift / 4, 0.1, 0.2)]
        shares = {region: weight / sum(weights) for region, weight in zip(REGIONS, weights, strict=True)}
        values = {f"attention_{region}": share for region, share in shares.items()} | {
            "attention_sink": 0.4 + weights[1]
        }
        values |= {f"attention_per_token_{region}": share / 30 for region, share in shares.items()}
        add("attention", values, layers={r: [s * rng.uniform(0.5, 1.5) for _ in range(12)] for r, s in shares.items()})
        changes = {r: None if r == "actions" else rng.gauss(-5 * s, 1) for r, s in shares.items()}
        add("knockout", {f"{name}_{r}": changes[r] for name in ("knockout", "knockout_reply") for r in REGIONS})
    return records
