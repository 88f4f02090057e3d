"""Opening the models and environments that a command's settings name."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from heedful import runs
from heedful.envs import Env, choose_template, open_env
from heedful.envs.registry import borrowed
from heedful.errors import HeedfulError, import_named
from heedful.jobs.agents import agent_kind, is_remote
from heedful.jobs.configs import CounterfactualsConfig, EvalConfig, ProbeConfig, RepairConfig, SuiteConfig
from heedful.jobs.distributed import loaded_on_all
from heedful.jobs.fingerprints import file_digest, model_digest
from heedful.jobs.output import Notes
from heedful.jobs.settings import HELPER_LOAD_SETTINGS, EnvSettings, LocalModelSettings, ProbingSettings
from heedful.models import Model
from heedful.models.cache import CachedModel, ReplyCache
from heedful.models.credentials import origin
from heedful.models.function import FunctionModel
from heedful.models.provider_names import provider_of
from heedful.progress import notice
from heedful.prompts import Template
from heedful.settings import Settings

if TYPE_CHECKING:
    from heedful.models.sampler import Sampler
    from heedful.train.ranks import Ranks


@contextmanager
def opened_env(name: str, settings: EnvSettings, notes: Notes) -> Iterator[Env]:
    given = settings.env_object
    with open_env(name, settings.data, settings.env_option) if given is None else borrowed(given) as env:
        env.max_steps = settings.max_steps or env.max_steps
        notes.environment |= env.describe()
        if summary := notes.environment.get("summary"):
            notice(summary)
        try:
            yield env
        finally:
            notes.warn_of_env(env.warnings)


def template_name(settings: EnvSettings, model: str = "") -> str:
    """The value of --template. Failing that, the template that heedful trained the model with, or else `full`."""
    if settings.template:
        return str(Path(settings.template).resolve()) if Path(settings.template).is_file() else settings.template
    card = runs.read_card(Path(last_checkpoint(model))) if model else None
    return (card and card.template) or "full"


def warn_if_taught(model: str, notes: Notes, held_out: Iterable[bool]) -> bool:
    """Warn, and return True, if any task is `held_out` but the model had a teacher, who may have shown it that task."""
    card = runs.read_card(Path(last_checkpoint(model)))
    if taught := bool(card and card.taught and any(held_out)):
        notes.warn(f"A teacher showed {model} tasks that its log lacks, so these results are not held-out ones.")
    return taught


def template_for(env: Env, settings: EnvSettings, model: str = "") -> Template:
    return choose_template(env, template_name(settings, model))


def last_checkpoint(model: str) -> str:
    return runs.checkpoints_of(model)[-1][1]


def open_local(name: str, settings: LocalModelSettings, *, colocated: bool = False) -> "Sampler":
    if settings.backend == "vllm":
        from heedful.models.vllm import VllmModel

        return VllmModel.load(name, settings, memory_share=settings.vllm_memory, colocated=colocated)
    from heedful.models.local import LocalModel

    return LocalModel.load(name, settings)


def function_model(config: ProbeConfig) -> FunctionModel | None:
    """The agent that `--model module:function` names, if it names one."""
    if agent_kind(config) != "function":
        return None
    if not callable(function := import_named(config.model)):
        raise HeedfulError(f"{config.model} is not a function. Name one that takes messages and tools.")
    return FunctionModel(function, config.model)


@contextmanager
def opened_model(
    name: str, config: ProbeConfig | EvalConfig, notes: Notes, given: Model | None, ranks: "Ranks | None" = None
) -> Iterator[Model]:
    """Open the model under test, with a cache for its replies. A model that the caller has `given` is not closed."""
    with ExitStack() as stack:
        model: Model
        if isinstance(given, FunctionModel) and "concurrency" in config.model_fields_set:
            given.concurrency = config.concurrency
        if given:
            # Two objects with the same name may behave differently, so --reply-cache is not used for them.
            code = given.module_source if isinstance(given, FunctionModel) else type(given).__qualname__
            model = CachedModel(given, ReplyCache(config.out / runs.REPLIES), [given.name, code])
        elif agent_kind(config) == "endpoint":
            endpoint = _endpoint(name, config.base_url, config.api_key_env, config, config.extra_body)
            model = stack.enter_context(closing(endpoint))
        else:
            load = partial(_local, name, model_digest(name), config, _cache_file(config))
            model = stack.enter_context(loaded_on_all(load, ranks) if ranks else closing(load()))
        before = model.usage.copy()
        yield model
        usage = model.usage - before
        notes.usage += usage
        notes.warn(*model.warnings)
        if usage["shortened_prompts"]:
            notes.warn("Some prompts lost their oldest history to fit the model's length. See --max-length.")


def helper_model(
    role: str,
    config: ProbingSettings | CounterfactualsConfig | SuiteConfig | RepairConfig,
    notes: Notes,
    stack: ExitStack,
) -> Callable[[], Model] | None:
    """A function that opens the `judge`, `rewriter` or `teacher` on its first call. None if the config names none."""
    name, url, key_env = (getattr(config, f"{role}{suffix}") for suffix in ("", "_base_url", "_key_env"))

    def note_usage(model: Model) -> None:
        notes.usage.update({f"{role}_{key}": count for key, count in model.usage.items() if count})
        notes.warn(*model.warnings)
        if failed := model.usage["failed_prompts"]:
            notes.warn(f"The {role} gave no reply to {failed:,} of its prompts.")

    @cache
    def opened() -> Model:
        if is_remote(config, role):
            model = _endpoint(name, url, key_env, config, {})
        else:
            settings = LocalModelSettings(**config.model_dump(include=HELPER_LOAD_SETTINGS))
            model = _local(name, model_digest(name), settings, _cache_file(config))
        stack.enter_context(closing(model))
        stack.callback(note_usage, model)
        return model

    return opened if name else None


def _cache_file(config: ProbingSettings | EvalConfig | CounterfactualsConfig | SuiteConfig | RepairConfig) -> Path:
    return config.reply_cache or config.out / runs.REPLIES


def _local(name: str, digest: str, settings: LocalModelSettings, cache_file: Path) -> Model:
    from huggingface_hub import try_to_load_from_cache

    replies, model = ReplyCache(cache_file), open_local(name, settings)
    if not Path(name).is_dir():  # The hub's cache keeps each commit's files in a folder named after it.
        paths = (try_to_load_from_cache(name, file) for file in ("config.json", "adapter_config.json"))
        digest += "".join(Path(path).parent.name for path in paths if isinstance(path, str))
    template = settings.chat_template
    template = file_digest(Path(template)) if template and Path(template).is_file() else template
    return CachedModel(model, replies, [digest, settings.backend, settings.precision, settings.max_length, template])


def _endpoint(
    name: str,
    url: str | None,
    key_env: str | None,
    config: ProbingSettings | EvalConfig | CounterfactualsConfig | SuiteConfig | RepairConfig,
    body: dict[str, object],
) -> Model:
    """The model at `url`. Without a URL, `name` must be of the form provider/model."""
    options: dict[str, Any] = {"concurrency": config.concurrency, "timeout": config.request_timeout}
    options |= {"cache": _cache_file(config), "extra_body": body}
    if config.header and _server_of(name, url) == _server_for_headers(config):
        options["headers"] = config.header
    if not url:
        from heedful.models.providers import ProviderEndpoint

        return ProviderEndpoint(name, api_key_env=key_env, **options)
    from heedful.models.endpoint import Endpoint

    return Endpoint(name, url, api_key_env=key_env or config.api_key_env, **options)


def _server_for_headers(config: Settings) -> object:
    """The only server that is sent --header, since a header may hold a key.

    It is the agent's server or, for a local agent, that of the first of the teacher, rewriter and judge to have one.
    """
    values = dict(config)
    named = [(values.get("model"), values.get("base_url"))]
    named += [(values.get(role), values.get(f"{role}_base_url")) for role in ("teacher", "rewriter", "judge")]
    return next(filter(None, (_server_of(name, url) for name, url in named if name)), None)


def _server_of(name: str, url: str | None) -> object:
    return origin(url) if url else provider_of(name)
