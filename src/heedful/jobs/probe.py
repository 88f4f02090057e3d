"""`heedful probe` and `heedful check`: run the probes on one model, or on every checkpoint of a training run."""

import json
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heedful import migrations, report, runs
from heedful.contrasts.reading.survey import Survey
from heedful.contrasts.suite_file import read_suite, write_suite
from heedful.envs import Env, open_env
from heedful.envs.registry import BUILT_IN
from heedful.errors import HeedfulError, Unsupported
from heedful.files import read_text
from heedful.jobs.agents import agent_kind, is_remote
from heedful.jobs.configs import ProbeConfig
from heedful.jobs.opening import (
    function_model,
    helper_model,
    opened_env,
    opened_model,
    template_for,
    warn_if_taught,
)
from heedful.jobs.output import Notes, Result, claimed, finish, non_default_settings
from heedful.jobs.settings import ProbingSettings
from heedful.jobs.suite import sampled
from heedful.jobs.unused import unused_settings
from heedful.logs import read_episodes
from heedful.models import Model
from heedful.models.function import FunctionModel
from heedful.perturb.rewrites import TaskPerturber
from heedful.perturb.swaps import read_tasks
from heedful.probes import PROBES, Agent, ProbeDataset
from heedful.probes.cases import CasePool, from_expert, from_log
from heedful.probes.dataset import SAMPLES
from heedful.probes.reconstruction import read_labels
from heedful.probes.settings import ProbeSettings
from heedful.progress import notice
from heedful.prompts import Template
from heedful.records import Episode, Record
from heedful.rollout import sample_task_ids
from heedful.stats.results import MOST_FAILED

if TYPE_CHECKING:
    from heedful.train.ranks import Ranks

_FEWEST_EPISODES = 8
_HELPERS = ("judge", "rewriter")
_FUNCTION_AGENT_NOTICE = (
    "{} must return its tool calls, and never run them: it will be asked for hundreds of them, on your log's real ids."
)


def probe(
    config: ProbeConfig,
    model: Model | None = None,
    rows: Sequence[Any] | None = None,
    ranks: "Ranks | None" = None,
    command: str = "probe",
) -> Result:
    """Run or resume the probes. `model` and `rows` are the model and the log, if the caller holds them in memory.

    `ranks` come from `run_on_ranks`, and share the work of a local model.
    """
    stored = runs.stored_settings(config.out)
    config = migrations.with_former_probes(config, stored)
    in_python = any(one is not None for one in (model, rows, config.env_object))
    kind = agent_kind(config, model)
    if kind == "local" or not runs.is_finished(config.out):
        config = migrations.with_former_kinds(config, stored)
    objects = {"log": json.dumps(rows)} if rows is not None else {}
    if isinstance(model, FunctionModel):
        objects["model"] = model.source
    elif named := None if model else function_model(config):
        model, objects["model"] = named, named.module_source

    def should_retry(run: runs.Run) -> bool:
        """A local model fails only on a prompt that is too long, so it is retried only if a helper model failed."""
        lost = sum(bool(record.details.get("error")) for record in run.records)
        if kind == "local":
            return any(run.notes.get("usage", {}).get(f"{role}_failed_prompts") for role in _HELPERS)
        return lost > MOST_FAILED * len(run.records) and report.outcome(run) == "inconclusive"

    # Only a local model's files show whether it has changed, so any other agent is asked again.
    with claimed(config.out, command, config, should_retry, may_change=kind != "local", **objects) as unfinished:
        if unfinished:
            notes = Notes(
                settings=non_default_settings(config), in_python=in_python, trainable=kind == "local" and not in_python
            )
            notes.warn(*unused_settings(config, kind))
            if kind == "function":
                notice(_FUNCTION_AGENT_NOTICE.format(config.model))
            with ExitStack() as stack:
                dataset = open_dataset(config, notes, stack, rows)
                records = _all_records(dataset, config, notes, model, ranks)
            if command == "check" and config.log:
                write_suite(config.out / runs.SUITE, dataset.suite)
            finish(config.out, records, notes)
            shutil.rmtree(config.out / runs.PARTS, ignore_errors=True)
    return Result(config.out)


def agent_for(model: Model, config: ProbeConfig) -> Agent:
    system = read_text(config.system_prompt).strip() if config.system_prompt else None
    if system == "":
        raise HeedfulError(f"{config.system_prompt} is empty. Write the system prompt in it.")
    return Agent(model, config.max_tokens, system)


def run_probes(
    names: Sequence[str], dataset: ProbeDataset, agent: Agent, checkpoint: int | None, notes: Notes
) -> list[Record]:
    """Run the named probes. One that does not support this model or dataset is skipped, and `notes` says why."""
    records = []
    for name in names:
        try:
            records += [replace(record, checkpoint=checkpoint) for record in PROBES[name].run(dataset, agent)]
        except Unsupported as reason:
            notes.skipped[name] = str(reason)
        else:
            if earlier := notes.skipped.pop(name, None):
                notes.warn(f"The {name} probe was skipped before step {checkpoint}: {earlier}.")
    return records


def dataset_from_env(
    env: Env, template: Template, config: ProbingSettings, probes: Sequence[str], notes: Notes, stack: ExitStack
) -> ProbeDataset:
    episodes = config.expert_episodes or max(_FEWEST_EPISODES, (config.limit or SAMPLES) // 2)
    task_ids = sample_task_ids(env, env.expert_task_ids(config.split), config.seed)[:episodes]
    swap_split = config.swap_split if {"swap", "knowledge"} & set(probes) else None
    pool = from_expert(env, template, task_ids, swap_split, config.seed)
    notes.warn_of_env(env.warnings)
    return _checked_dataset(pool, perturber_for(env, config, notes, stack), config, notes, stack)


def dataset_from_log(
    episodes: Iterable[Episode], config: ProbingSettings, notes: Notes, stack: ExitStack
) -> ProbeDataset:
    swap_tasks = read_tasks(config.swap_tasks) if config.swap_tasks else None
    sample = sampled(episodes, config, config.seed, config.limit or SAMPLES)
    env = env_of(sample.episodes[0], stack)
    survey = Survey(sample.episodes, config.seed, config.reads, config.writes)
    pool = from_log(survey, config.limit or SAMPLES, swap_tasks or sample.tasks.values(), config.by)
    return _checked_dataset(pool, perturber_for(env, config, notes, stack), config, notes, stack)


def perturber_for(env: Env | None, config: ProbingSettings, notes: Notes, stack: ExitStack) -> TaskPerturber:
    return TaskPerturber(env, helper_model("rewriter", config, notes, stack), config.out, config.seed)


def env_of(episode: Episode, stack: ExitStack) -> Env | None:
    """Open the built-in environment that an episode came from, which knows how to reword its tasks.

    Any other environment is ignored, because reading a log must never import code that the log names.
    """
    try:
        return stack.enter_context(open_env(episode.env)) if episode.env in BUILT_IN else None
    except HeedfulError as reason:
        notice(f"Tasks are reworded by general rules, as {episode.env} is not available: {reason}")
        return None


def open_dataset(
    config: ProbeConfig, notes: Notes, stack: ExitStack, rows: Sequence[Any] | None = None
) -> ProbeDataset:
    if config.suite:
        pool, perturber = CasePool([], list), perturber_for(None, config, notes, stack)
        settings, stored = config.part(ProbeSettings), read_suite(config.suite)
        return ProbeDataset(pool, settings, perturber, None, notes.warn, config.seed, notes.contrasts, stored=stored)
    if config.log:
        episodes = read_episodes(config.log if rows is None else rows, config, notes.warn, config.by)
        return dataset_from_log(episodes, config, notes, stack)
    env = stack.enter_context(opened_env(str(config.env), config, notes))
    return dataset_from_env(env, template_for(env, config, config.model), config, config.probes, notes, stack)


def _checked_dataset(
    pool: CasePool, perturber: TaskPerturber, config: ProbingSettings, notes: Notes, stack: ExitStack
) -> ProbeDataset:
    """Build the dataset. The user's files and the judge are tried now, so that a mistake in them costs no requests."""
    if not pool.steps:
        raise HeedfulError("There is no step with an action to probe. `heedful inspect FILE` shows how a log is read.")
    if config.labels:
        read_labels(config.labels)
    tasks = [case.task for case in pool.steps]
    for source, rewrite in ((config.corruptions, perturber.corruptions), (config.paraphrases, perturber.paraphrases)):
        if source not in ("crowd", "rule", "templates") and (source != "llm" or perturber.model is None):
            rewrite(tasks, source)
    if judge := helper_model("judge", config, notes, stack):
        judge()
    return ProbeDataset(pool, config.part(ProbeSettings), perturber, judge, notes.warn, config.seed, notes.contrasts)


def _all_records(
    dataset: ProbeDataset, config: ProbeConfig, notes: Notes, given: Model | None, ranks: "Ranks | None"
) -> list[Record]:
    models = [(None, config.model)] if given or config.base_url else runs.checkpoints_of(config.model)
    steps = [str(step) for step, _ in models if step is not None]
    for wanted in config.checkpoints:
        if wanted not in steps:
            raise HeedfulError(
                f"{config.model} has no checkpoint {wanted}. Its steps are: {', '.join(steps) or 'none'}."
            )
    models = [(step, name) for step, name in models if not config.checkpoints or str(step) in config.checkpoints]
    if card := runs.read_card(Path(models[-1][1])):
        dataset.trained_on = frozenset(card.trained_on)
        warn_if_taught(config.model, notes, [bool(config.env)])
    if "contrast" in config.probes and not config.env:
        dataset.suite  # noqa: B018  Build it now, so that errors in --edits or the rewriter show early.
    records, settings = [], dataset.settings
    for checkpoint, name in models:
        is_last, part = (checkpoint, name) == models[-1], config.out / runs.PARTS / f"{checkpoint}.jsonl"
        if part.exists():
            records += runs.read_records(part)
            continue
        if checkpoint is not None:
            notice(f"Probing step {checkpoint}: {name}")
        # The user's --labels describe the replies of the last checkpoint only.
        dataset.settings = settings if is_last else settings.model_copy(update={"labels": None})
        with opened_model(name, config, notes, given, ranks) as model:
            found = run_probes(config.probes, dataset, agent_for(model, config), checkpoint, notes)
        # A judge or rewriter at an endpoint may have failed on some prompts, so the records are not saved in that case.
        # A resumed run computes them again from the cached replies.
        if not (is_last or any(is_remote(config, role) for role in _HELPERS)):
            runs.write_records(part, found)
        records += found
    return records
