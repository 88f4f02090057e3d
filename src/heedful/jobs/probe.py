"""`heedful probe`: the probes, over one model or every checkpoint of a run."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

from heedful import runs
from heedful.envs import Env, open_env
from heedful.envs.registry import BUILT_IN
from heedful.errors import HeedfulError, Unsupported
from heedful.files import read_text
from heedful.jobs.configs import BenchSettings, ProbeConfig
from heedful.jobs.opening import checkpoints_of, helper_model, opened_env, opened_model, template_for
from heedful.jobs.output import Notes, Result, claimed, finish
from heedful.logs import read_episodes
from heedful.models import Model
from heedful.perturb.rewrites import Rewriter
from heedful.probes import PROBES, Agent, Bench
from heedful.probes.bench import SAMPLES
from heedful.probes.cases import Material, from_expert, from_log
from heedful.probes.reconstruction import read_labels
from heedful.progress import notice
from heedful.prompts import Template
from heedful.records import Episode, Record, Task
from heedful.rollout import sample_task_ids

_FEWEST_EPISODES = 8


def probe(config: ProbeConfig, model: Model | None = None) -> Result:
    with claimed(config.out, "probe", config) as unfinished:
        if unfinished:
            notes = Notes()
            with ExitStack() as held:
                records = _all_records(open_bench(config, notes, held), config, notes, model)
            finish(config.out, records, notes)
            shutil.rmtree(config.out / runs.PARTS, ignore_errors=True)
    return Result(config.out)


def run_probes(names: Sequence[str], bench: Bench, agent: Agent, checkpoint: int | None, notes: Notes) -> list[Record]:
    """A probe that this model or these cases cannot serve is skipped, and the notes say why."""
    records = []
    for name in names:
        try:
            records += [replace(record, checkpoint=checkpoint) for record in PROBES[name](bench, agent)]
        except Unsupported as reason:
            notes.skipped[name] = str(reason)
        else:
            if earlier := notes.skipped.pop(name, None):
                notes.warn(f"The {name} probe was skipped before step {checkpoint}: {earlier}.")
    return records


def bench_from_env(
    env: Env, template: Template, config: BenchSettings, probes: Sequence[str], notes: Notes, held: ExitStack
) -> Bench:
    episodes = max(_FEWEST_EPISODES, (config.limit or SAMPLES) // 2)
    task_ids = sample_task_ids(env, env.expert_task_ids(config.split), config.seed)[:episodes]
    swap_split = config.swap_split if {"swap", "knowledge"} & set(probes) else None
    material = from_expert(env, template, task_ids, swap_split, config.seed)
    return _checked_bench(material, rewriter_for(env, config, notes, held), config, notes, held)


def bench_from_log(episodes: Iterable[Episode], config: BenchSettings, notes: Notes, held: ExitStack) -> Bench:
    stream = iter(episodes)
    first = next(stream)
    swap_tasks = _read_tasks(config.swap_tasks) if config.swap_tasks else None
    material = from_log(chain([first], stream), config.limit or SAMPLES, swap_tasks, config.seed)
    return _checked_bench(material, rewriter_for(env_of(first, held), config, notes, held), config, notes, held)


def rewriter_for(env: Env | None, config: BenchSettings, notes: Notes, held: ExitStack) -> Rewriter:
    return Rewriter(env, helper_model("rewriter", config, notes, held), config.out, config.seed)


def env_of(episode: Episode, held: ExitStack) -> Env | None:
    """The benchmark that an episode came from, for its wording of tasks. A log never makes us import other code."""
    try:
        return held.enter_context(open_env(episode.env)) if episode.env in BUILT_IN else None
    except HeedfulError as reason:
        notice(f"Tasks are reworded by general rules, as {episode.env} is not available: {reason}")
        return None


def open_bench(config: ProbeConfig, notes: Notes, held: ExitStack) -> Bench:
    if config.log:
        return bench_from_log(read_episodes(config.log, config, notes.warn), config, notes, held)
    env = held.enter_context(opened_env(str(config.env), config, notes))
    return bench_from_env(env, template_for(env, config, config.model), config, config.probes, notes, held)


def _checked_bench(
    material: Material, rewriter: Rewriter, config: BenchSettings, notes: Notes, held: ExitStack
) -> Bench:
    """A fault in the user's files or judge shows now, before the model under test is loaded or paid."""
    if not material.steps:
        raise HeedfulError("There is no step with an action to probe. `heedful inspect FILE` shows how a log is read.")
    if config.labels:
        read_labels(config.labels)
    tasks = [case.task for case in material.steps]
    for source, rewrite in ((config.corruptions, rewriter.corruptions), (config.paraphrases, rewriter.paraphrases)):
        if source != "crowd" and (source != "llm" or rewriter.model is None):
            rewrite(tasks, source)
    if judge := helper_model("judge", config, notes, held):
        judge()
    return Bench(material, config, rewriter, judge, notes.warn, config.seed)


def _all_records(bench: Bench, config: ProbeConfig, notes: Notes, given: Model | None) -> list[Record]:
    models = [(None, config.model)] if given or config.base_url else checkpoints_of(config.model)
    steps = [str(step) for step, _ in models if step is not None]
    for wanted in config.checkpoints:
        if wanted not in steps:
            raise HeedfulError(
                f"{config.model} has no checkpoint {wanted}. Its steps are: {', '.join(steps) or 'none'}."
            )
    models = [(step, name) for step, name in models if not config.checkpoints or str(step) in config.checkpoints]
    records = []
    for checkpoint, name in models:
        is_last, part = (checkpoint, name) == models[-1], config.out / runs.PARTS / f"{checkpoint}.jsonl"
        if part.exists():
            records += runs.read_records(part)
            continue
        if checkpoint is not None:
            notice(f"Probing step {checkpoint}: {name}")
        # The user's labels are of one model's replies: the last.
        bench.settings = config if is_last else config.model_copy(update={"labels": None})
        with opened_model(name, config, notes, given) as model:
            found = run_probes(config.probes, bench, Agent(model, config.max_tokens), checkpoint, notes)
        if not is_last:
            runs.write_records(part, found)
        records += found
    return records


def _read_tasks(path: Path) -> list[Task]:
    tasks = [Task(line.strip()) for line in read_text(path).split("\n") if line.strip()]
    if not tasks:
        raise HeedfulError(f"{path} is empty. Write one task on each line.")
    return tasks
