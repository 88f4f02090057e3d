"""Finds the settings that the user gave and that have no effect, because no part in use reads them.

Probes and training methods list their settings themselves, so a new one needs no change here.
"""

from collections.abc import Collection, Iterable, Mapping

from heedful.contrasts.settings import PlaySettings
from heedful.jobs import settings as groups
from heedful.jobs.agents import AGENT_NAMES, AgentKind, is_remote
from heedful.jobs.configs import EvalConfig, GrpoConfig, ProbeConfig, SftConfig
from heedful.logs import LogOptions
from heedful.probes import PROBES
from heedful.probes.settings import ProbeSettings
from heedful.settings import Settings, flag

NO_EFFECT = " no effect "


class _Parts:
    """The parts of one run. A setting that none of them mentions, such as `seed`, always has an effect."""

    def __init__(self, config: Settings) -> None:
        self.config = config
        self.why_unused: dict[str, str | None] = {}

    def add(self, names: Iterable[str], in_use: object = True, otherwise: str | None = None) -> None:
        """Add a part that reads these settings. If several parts read a setting, one in use is enough."""
        self.why_unused |= {name: None if in_use else self.why_unused.get(name, otherwise) for name in names}

    def rule_out(self, names: Iterable[str], when: object, reason: str) -> None:
        """Make an exception: the parts added so far do not read these settings after all."""
        self.why_unused |= {name: self.why_unused.get(name) or reason for name in names if when}

    def uses(self, name: str) -> bool:
        return bool(getattr(self.config, name, None)) and not self.why_unused.get(name)

    def warnings(self) -> list[str]:
        """One sentence for each reason, with its flags. A setting left at its default is never named."""
        flags: dict[str, list[str]] = {}
        for name, value in self.config.model_dump(exclude_unset=True, exclude_defaults=True).items():
            if why := self.why_unused.get(name):
                flags.setdefault(why, []).append(flag(f"no_{name}" if value is False else name))
        return [f"{_listed(named)} {'have' if named[1:] else 'has'}{NO_EFFECT}{why}." for why, named in flags.items()]


def unused_settings(config: ProbeConfig | EvalConfig, agent: AgentKind) -> list[str]:
    parts, on_agent = _Parts(config), f"on {AGENT_NAMES[agent]}"
    if isinstance(config, ProbeConfig):
        parts.add(LogOptions.model_fields, config.log, "without --log")
        parts.add(groups.EnvSettings.model_fields, config.env, "without --env")
        _add_probes(parts, config)
    parts.add(groups.EndpointSettings.model_fields, agent == "endpoint", on_agent)
    parts.add(groups.LocalModelSettings.model_fields, agent in ("local", "trainer"), on_agent)
    parts.add(groups.CacheSettings.model_fields, agent in ("local", "endpoint"), on_agent)
    parts.add(["concurrency"], agent == "function", on_agent)
    parts.rule_out(["max_tokens", "temperature"], agent in ("function", "expert"), on_agent)
    parts.rule_out(["template"], agent == "expert", on_agent)
    parts.rule_out(["backend", "vllm_memory", "checkpoints"], agent == "trainer", on_agent)
    parts.rule_out(["vllm_memory"], config.backend != "vllm", "without --backend vllm")
    parts.rule_out(["token_budget"], agent == "local" and config.backend == "vllm", "with --backend vllm")
    overridden = {name.replace("completion_", "") for name in config.extra_body} & {"max_tokens", "temperature"}
    parts.rule_out(overridden, agent == "endpoint", "where --extra-body sets the same")
    _add_helper_models(parts)
    return parts.warnings()


def unused_in_sft(config: SftConfig, own_settings: Mapping[str, Collection[str]]) -> list[str]:
    """`own_settings` maps each training method to the settings that it reads and some other methods do not."""
    parts = _training_parts(config)
    needs_env = config.probes or config.eval_splits or config.invent or config.teacher_is_expert
    parts.add(["env"], needs_env, "without --probes, --eval-splits, --invent or --teacher expert")
    for name in {name for names in own_settings.values() for name in names} - {"rewriter"}:
        methods = [method for method, names in own_settings.items() if name in names]
        parts.add([name], config.method in methods, f"without --method {_listed(methods, 'or')}")
    parts.add(["rewriter"], config.method == "counterfactual" and "request" in config.kinds)
    of_env = groups.EnvSettings.model_fields.keys() - {"template"}  # The template is also stored with the model.
    parts.add(of_env, parts.uses("env"), parts.why_unused["env"] or "without --env")
    parts.add(["max_tokens"], config.teacher and not config.teacher_is_expert)
    parts.rule_out(["backend", "vllm_memory"], True, "on `train sft`, which generates with transformers")
    _add_helper_models(parts, teacher_is_expert=config.teacher_is_expert)
    return parts.warnings()


def unused_in_grpo(config: GrpoConfig) -> list[str]:
    parts = _training_parts(config)
    parts.add(["split", "max_tokens"])  # The rollouts read these, with or without probes.
    parts.add(["swap_share", "neighbours"], config.method == "tpnll", "without --method tpnll")
    parts.add(["vllm_memory"], config.backend == "vllm", "without --backend vllm")
    _add_helper_models(parts)
    return parts.warnings()


def _training_parts(config: SftConfig | GrpoConfig) -> _Parts:
    parts = _Parts(config)
    _add_probes(parts, config)
    parts.add(["eval_episodes", "max_tokens"], config.eval_splits, "without --eval-splits")
    parts.add(["watch_every"], config.probes or config.eval_splits, "without --probes or --eval-splits")
    parts.rule_out(["saves"], config.save_every, "with --save-every")
    parts.rule_out(["freeze_embeddings"], config.lora_rank, "with --lora-rank, which never trains the embeddings")
    return parts


def _add_probes(parts: _Parts, config: ProbeConfig | SftConfig | GrpoConfig) -> None:
    of_probes = [*ProbeSettings.model_fields, "split", "max_tokens", "judge", "rewriter"]
    parts.add(of_probes, config.probes, "without --probes")
    parts.rule_out(["split", "swap_split", "expert_episodes"], not config.env, "without --env")
    of_log = {*PlaySettings.model_fields, "swap_tasks", "rewriter"} - {"limit"}
    parts.rule_out(of_log, config.env, "on probes of --env")
    if all(PROBES[name].settings is not None for name in config.probes):  # A probe that lists none may read any.
        for name in {name for probe in PROBES.values() for name in probe.settings or ()}:
            readers = [probe.name for probe in PROBES.values() if name in (probe.settings or ())]
            parts.rule_out([name], not {*readers} & {*config.probes}, f"without the {_listed(readers, 'or')} probe")
    parts.rule_out(["labels"], not config.judge, "without --judge")


def _add_helper_models(parts: _Parts, *, teacher_is_expert: bool = False) -> None:
    """Add the judge, the rewriter and the teacher. They come last, since the other parts decide which are needed."""
    config = parts.config
    asks_llm = any(parts.uses(name) and getattr(config, name) == "llm" for name in ("corruptions", "paraphrases"))
    if parts.why_unused.get("rewriter"):
        parts.why_unused["rewriter"] = None if asks_llm else "without contrasts, or `llm` corruptions or paraphrases"
    for role in ("judge", "rewriter", "teacher"):
        own = [name for name in type(config).model_fields if name.startswith(f"{role}_")]
        parts.add(own, parts.uses(role), parts.why_unused.get(role) or f"without --{role}")
        is_model = parts.uses(role) and not (role == "teacher" and teacher_is_expert)
        remote = is_model and is_remote(config, role)
        parts.rule_out([f"{role}_key_env"], not remote, f"without --{role}-base-url")
        parts.add(groups.CacheSettings.model_fields, is_model, "without a judge, a rewriter or a teacher")
        parts.add(groups.HELPER_LOAD_SETTINGS, is_model and not remote)
        parts.add(["header", "concurrency", "request_timeout"], remote, "where no model is at an endpoint")
        shares_key = remote and not getattr(config, f"{role}_key_env")
        parts.add(["api_key_env"], shares_key, "unless a model at an endpoint has no key of its own")


def _listed(words: list[str], conjunction: str = "and") -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if words[1:] else words[0]
