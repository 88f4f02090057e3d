"""A subject's outcome, and the command to run next."""

import json
import shlex
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from heedful.contrasts.outcome import Decision, Outcome
from heedful.logs import LogOptions
from heedful.probes import PROBES
from heedful.report.subjects import Subject, gather
from heedful.runs import IN_MEMORY, Run

_ADVICE = {
    "rewriter": "have a model write the missing edits",
    "edits": "write edits of your own",
    "limit": "test more samples",
    "tools": "give the model the tools' schemas",
    "max_tokens": "allow longer replies",
    "max_length": "allow longer prompts",
    "out": "mend what made the requests fail, and ask for those again",
    "system_prompt": "try a system prompt that tells it to do what the user asks",
    "max_requests": "allow more requests",
    "probes": "run the contrast probe",
}
_OF_THE_AGENT = (
    "model",
    "base_url",
    "api_key_env",
    "header",
    "extra_body",
    "max_tokens",
    "concurrency",
    "request_timeout",
)
_WHEN_MAKING = ("log", "edits", "rewriter", "tools")
_OTHER_LOGS = {
    "LARGER_LOG": "use a log with more tasks",
    "FRESH_LOG": "use conversations that the model was not trained on",
    "ITS_OWN_LOG": "use a log that this model wrote, so that the logged steps are ones it would take",
}


def outcome(run: Run) -> Outcome:
    """`follows`, `habit` or `inconclusive`, at the run's last checkpoint."""
    decision = decide(gather([run])[0])
    return decision.outcome if decision else "inconclusive"


def decide(subject: Subject) -> Decision | None:
    """The decision of the first probe that can make one. None for a run without probes, such as an evaluation."""
    skipped = subject.notes.get("skipped") or {}
    for probe in PROBES.values():
        decision = probe.decide(subject)
        if decision and not (
            decision.outcome == "inconclusive" and "contrast" in skipped and not subject.config.get("env")
        ):
            return decision
    if "contrast" in skipped:
        remedy = {"edits": "FILE"} if subject.config.get("rewriter") else {"rewriter": "MODEL"}
        if subject.notes.get("contrasts", {}).get("trained_on"):
            remedy = {"log": "FRESH_LOG"}
        return Decision("inconclusive", f"The contrast probe was skipped: {skipped['contrast']}.", remedy)
    return None


def next_step(subject: Subject) -> tuple[str, str] | None:
    """Suggest what to do next: advice in words, and the command or Python call for it.

    Words in capitals, such as FILE, are placeholders for the user to fill in.
    """
    decision, settings = decide(subject), subject.notes.get("settings")
    if decision is None or not settings:
        return None
    changes = dict(decision.remedy)
    if decision.outcome == "follows":
        advice = "keep it so, with this check in CI"
    elif decision.outcome == "habit" and (repair := _repair(subject, settings)):
        return "read the failing cases, then repair it", repair
    elif decision.outcome == "habit" and subject.runs[-1].command == "check":
        kept = {name: value for name, value in settings.items() if name in _OF_THE_AGENT}
        kept |= {"focus": settings["out"], "out": f"{PurePath(settings['out'])}-repair"}
        command = _python_call(kept, "repair") if subject.notes.get("in_python") else _command(kept, "repair")
        return "read the failing cases, then look for a better system prompt", command
    elif decision.outcome == "habit":
        changes = {"system_prompt": "FILE"}
        advice = f"read the failing cases, then {_ADVICE['system_prompt']}"
    elif changes:
        advice = _OTHER_LOGS.get(str(changes.get("log"))) or _ADVICE[next(iter(changes))]
    else:
        return "read the failing cases", shlex.join(["heedful", "report", str(settings["out"])])
    out = PurePath(settings["out"])
    changes["out"] = str(out if "out" in changes else out.parent / f"{out.name or 'run'}-next")
    # Leave out the reply cache: its replies came from the agent before the fix, and must not be reused.
    settings = {name: value for name, value in (settings | changes).items() if name != "reply_cache"}
    if "suite" in settings and (of_the_log := changes.keys() & _WHEN_MAKING):
        making = {"log": "LOG"} | {name: changes[name] for name in sorted(of_the_log)} | {"out": "NEW_SUITE"}
        return f"{advice}: make a new suite, and check that", _command(making, "suite")
    if is_check := subject.runs[-1].command == "check":
        del settings["probes"]
    if subject.notes.get("in_python"):
        return advice, _python_call(settings, "check" if is_check else "probe")
    return advice, _command(settings, "check") if is_check else _command(settings | {"check": True}, "probe")


def _repair(subject: Subject, settings: Mapping[str, Any]) -> str:
    """The command that fine-tunes the habit out of the model, or "" unless it is a local model checked on a log."""
    if "contrast_habit" not in subject.latest or not subject.notes.get("trainable") or "log" not in settings:
        return ""
    kept = {name: value for name, value in settings.items() if name in ("model", "log", *LogOptions.model_fields)}
    repair = {"method": "counterfactual", "focus": settings["out"], "out": f"{PurePath(settings['out'])}-repaired"}
    return _command(kept | repair, "train", "sft")


def _command(settings: Mapping[str, Any], *command: str) -> str:
    words = ["heedful", *command]
    for name, value in settings.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, bool):
            words.append(flag if value else flag.replace("--", "--no-", 1))
        elif name == "log" and isinstance(value, list):
            words += [flag, *value]
        elif name in ("env_option", "header"):
            words += [word for pair in value.items() for word in (flag, "=".join(pair))]
        else:
            text = (
                ",".join(value) if isinstance(value, list) else json.dumps(value) if isinstance(value, dict) else value
            )
            words += [f"{flag}={text}"] if str(text).startswith("-") else [flag, str(text)]
    return shlex.join(words)


def _python_call(settings: Mapping[str, Any], function: str) -> str:
    """Write the next step as a Python call, for a run whose agent, log or environment was a Python object."""
    keywords = (
        f"{name}={name if str(value).endswith(IN_MEMORY) else repr(value)}"
        for name, value in settings.items()
        if name != "model"
    )
    return f"heedful.{function}(agent, {', '.join(keywords)})"
