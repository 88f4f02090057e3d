"""Upgrading files that earlier releases of heedful wrote.

A reader passes what it has parsed through the function for its format, and gets it back as today's release would have
written it. Nothing here changes a file. A resumed run must give the result that it would have given without the
interruption, so where an earlier release computed differently, these functions also select the earlier behaviour.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from heedful.progress import notice
from heedful.redaction import without_secrets
from heedful.versions import CHAT_FORMAT_KEY

if TYPE_CHECKING:
    from heedful.records import Record
    from heedful.settings import Settings

S = TypeVar("S", bound="Settings")
Json = dict[str, Any]

_THREE_KINDS = ["value", "request", "withdrawal"]
_PROBES_BEFORE_CONTRASTS = [
    *("swap", "paraphrase", "knowledge", "corruption", "reconstruction", "restatement", "attention", "knockout")
]
_LAST_BYTES = 1 << 20


# Run folders


def upgrade_config(stored: Json) -> Json:
    """Upgrade a run's `config.json`: fill in settings that were added later, and hide any secrets that it stored."""
    config = {name: without_secrets(name, value) for name, value in stored["config"].items()}
    if stored["command"] == "sft" and "shuffle" not in config:
        return stored | {"config": config | {"shuffle": "steps"}, "chat_format": 1}
    if stored["command"] in ("sft", "grpo") and stored.get("packages", {}).get("heedful", "").startswith("0.1."):
        return stored | {"config": config, "chat_format": 2}
    if stored["command"] == "demo":
        config.setdefault("env", "alfworld")
    return stored | {"config": config}


def upgrade_summary(summary: Json) -> Json:
    """Upgrade a run's `summary.json`. If earlier rules graded its contrasts, keep the outcome that they gave."""
    contrasts = summary.get("notes", {}).get("contrasts")
    if not contrasts or "scope" in contrasts or "outcome" not in summary:
        return summary
    contrasts = contrasts | {"decision": [summary["outcome"], summary["reason"]]}
    return summary | {"notes": summary["notes"] | {"contrasts": contrasts}}


def with_former_kinds(settings: S, stored: Mapping[str, Any]) -> S:
    """When resuming a run that began while the default was three kinds of contrast, keep those three kinds."""
    if "kinds" in settings.model_fields_set or "tolerance" in stored or stored.get("kinds") != _THREE_KINDS:
        return settings
    return settings.model_copy(update={"kinds": tuple(_THREE_KINDS)})


def with_former_probes(settings: S, stored: Mapping[str, Any]) -> S:
    """When resuming a probe run that began before `all` included the contrast probe, leave that probe out."""
    values = dict(settings)
    if "kinds" in stored or stored.get("probes") != _PROBES_BEFORE_CONTRASTS:
        return settings
    if list(values["probes"]) != ["contrast", *_PROBES_BEFORE_CONTRASTS]:
        return settings
    notice(f"{values['out']} was begun without the contrast probe. For an outcome, choose another --out.")
    return settings.model_copy(update={"probes": tuple(_PROBES_BEFORE_CONTRASTS)})


def former_fingerprints(config: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, str]:
    """Fingerprint the model folders in `config` by the earlier method, wherever the `stored` config used it."""
    names = (key.removesuffix("_files_fingerprint") for key in config if key.endswith("_files_fingerprint"))
    return {
        f"{name}_fingerprint": _weights_digest(Path(config[name])) for name in names if f"{name}_fingerprint" in stored
    }


def _weights_digest(folder: Path) -> str:
    """Hash the size and the last megabyte of each safetensors file."""
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.safetensors"), *folder.glob("checkpoints/step-*/*.safetensors")]):
        with path.open("rb") as file:
            digest.update(str(file.seek(max(0, path.stat().st_size - _LAST_BYTES))).encode() + file.read())
    return digest.hexdigest()[:16]


# Reply caches


def upgrade_endpoint_reply(reply: Json) -> Json:
    """Turn a cached reply that was cut off during its tool calls into an error, so that it is requested again.

    Earlier releases cached such replies as if they were complete.
    """
    return {"error": "cut off among its calls"} if reply.get("cut_off") and reply.get("tool_calls") else reply


# Trained models and training state


def upgrade_tokenizer_config(config: Json) -> Json:
    """Upgrade the tokenizer config of a model that heedful trained. If it names no chat format, it used version 1."""
    return {CHAT_FORMAT_KEY: 1} | config


def consecutive_minibatches(count: int, size: int, epochs: int) -> list[list[int]]:
    """The earlier GRPO minibatches: consecutive, unshuffled slices. Used if a saved state has no `features.json`."""
    indices = list(range(count))
    return [indices[start : start + size] for start in range(0, count, size)] * epochs


# Studies


def upgrade_cell_settings(settings: Mapping[str, Any]) -> Json:
    """Hide any secrets in the settings that a study stored for one cell of its grid."""
    return {key: without_secrets(key.rpartition(".")[2], value) for key, value in settings.items()}


def cell_inputs(
    notes: Mapping[str, Any], stages: Mapping[str, Mapping[str, Any]], config_of: Callable[[str], Mapping[str, Any]]
) -> dict[str, str]:
    """Return the digests of a study cell's input files.

    Older cell records do not list them, so they are then read from the stored config of each stage.
    """
    if "inputs" in notes:
        return dict(notes["inputs"])
    found: dict[str, str] = {}
    for stage, values in stages.items():
        config = config_of(stage)
        stored = {key: config.get(f"{key}_fingerprint") for key in values if key != "reference"}
        found |= {f"{stage}.{key}": digest for key, digest in stored.items() if digest}
    # The log was collected with the training's template, if the study names one for both.
    if "sft.template" in found and stages["sft"]["template"] == stages["collect"].get("template"):
        found["collect.template"] = found["sft.template"]
    return found


def uncounted_swaps(notes: Mapping[str, Any], records: Sequence["Record"]) -> Iterator[bool]:
    """For each swap in a study cell, whether it had no known right answer. Empty if the record has its own counts."""
    swaps = (record for record in records if record.kind == "swap" and "counts" not in notes)
    return (record.values.get("swapped_accuracy") is None for record in swaps)


def without_cell_folder(warning: str, cell_id: str) -> str:
    """A warning from a study cell's record. Earlier releases named a file in it by its whole path."""
    return re.sub(rf"\S*{re.escape(cell_id)}/", "", warning)


# What a killed command left behind

FORMER_ALFWORLD_DOWNLOADS = ("json_2.1.2_tw-pddl.zip", "json_2.1.2_tw-pddl.zip.partial")


def is_former_partial(name: str, target: Path) -> bool:
    """Whether `name` is a half-written copy of `target` from an earlier release, which used `.NAME.PID.partial`."""
    return bool(re.fullmatch(rf"\.{re.escape(target.name)}\.\d+\.partial", name))
