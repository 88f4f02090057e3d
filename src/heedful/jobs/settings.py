"""The settings of each part that a command may use: an environment, a local model, an endpoint, a judge and so on.

`configs.py` combines these groups into one config for each command, and `unused.py` tells the user when a group was
set although its part is not in use. Logs, contrasts, probes and training keep their groups in their own packages.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr

from heedful.envs import Env
from heedful.errors import HeedfulError, unknown
from heedful.models.headers import header_pairs
from heedful.models.settings import LoadSettings
from heedful.probes import PROBES
from heedful.probes.settings import ProbeSettings
from heedful.runs import IN_MEMORY
from heedful.settings import Name, Names, Settings

HELPER_LOAD_SETTINGS = LoadSettings.model_fields.keys() - {"chat_template", "max_length"}
"""How a local judge, rewriter or teacher is loaded. The two settings left out apply only to the main model."""


def _known_probes(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if name not in (*PROBES, "all"):
            raise unknown("probe", name, PROBES)
    return tuple(name for name in PROBES if name in names or "all" in names)


def _pairs(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    if not all(isinstance(item, str) and "=" in item for item in value):
        raise ValueError("write each option as key=value")
    return dict(item.split("=", 1) for item in value)


ProbeNames = Annotated[Names, AfterValidator(_known_probes)]
Options = Annotated[dict[str, str], BeforeValidator(_pairs)]
Headers = Annotated[dict[str, str], BeforeValidator(header_pairs)]
JsonObject = Annotated[
    dict[str, Any], BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)
]


class EnvSettings(Settings):
    data: Path | None = None
    """The benchmark's files. Without them, ALFWorld and WebShop use generated ones."""
    env_option: Options = {}  # noqa: RUF012
    """An option of the environment, as key=value. May be repeated."""
    template: Name | None = None
    """The prompt template: `full`, `compact` or a file. Default: the one the model was trained with, else `full`."""
    max_steps: int | None = Field(default=None, ge=1)
    """The most steps in an episode. Default: 30."""

    _env_object: Env | None = PrivateAttr(default=None)

    @property
    def env_object(self) -> Env | None:
        """The `Env` object that was passed as `env`, if any. `env` then holds its class name and fingerprint."""
        return self._env_object

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        env = values.get("env")
        if isinstance(env, type) and issubclass(env, Env):
            raise HeedfulError(f"env is the class {env.__name__}. Give an instance: env={env.__name__}().")
        if not isinstance(env, Env):
            return super().checked(values)
        if ignored := [name for name in ("data", "env_option") if values.get(name)]:
            raise HeedfulError(f"{ignored[0]} is for an environment given by name. Pass it to {type(env).__name__}().")
        config = super().checked({**values, "env": f"{type(env).__qualname__} {env.fingerprint()} {IN_MEMORY}"})
        config._env_object = env
        return config


class LocalModelSettings(LoadSettings):
    backend: Literal["transformers", "vllm"] = "transformers"
    """The library that generates a local model's replies."""
    vllm_memory: float = Field(default=0.6, gt=0, le=1)
    """The share of a GPU's memory that vLLM may take."""


class ConnectionSettings(Settings):
    """Read by every model at an endpoint, whether it is the agent, a judge, a rewriter or a teacher."""

    api_key_env: str = "OPENAI_API_KEY"
    """The environment variable that holds the API key. A local server needs none."""
    header: Headers = {}  # noqa: RUF012
    """An HTTP header, as 'Name: value', or 'Name: $VARIABLE' to read the environment. May be repeated."""
    concurrency: int = Field(default=8, ge=1)
    """The most requests in flight. An agent that is a function is called from several threads only if this is given."""
    request_timeout: float = Field(default=600.0, gt=0, le=86_400)
    """Seconds to wait for an endpoint's reply before asking again. Raise it for a slow server, such as one on a CPU."""


class EndpointSettings(ConnectionSettings):
    base_url: str | None = None
    """An OpenAI-compatible endpoint that serves the model, such as http://localhost:8000/v1."""
    extra_body: JsonObject = {}  # noqa: RUF012
    """Extra fields for each request to that endpoint, as a JSON object."""


class GenerationSettings(Settings):
    max_tokens: int | None = Field(default=None, ge=1)
    """The most tokens in a reply. Default: 512 for a local model; an endpoint's own limit."""


class CacheSettings(Settings):
    reply_cache: Path | None = None
    """The file in which replies are kept. Name an earlier run's to reuse them. Default: one in the output folder."""


class AgentSettings(EndpointSettings, LocalModelSettings, CacheSettings, GenerationSettings):
    """The settings of the agent under test, which may be a local model or at an endpoint."""


class RewriterSettings(ConnectionSettings, LoadSettings, CacheSettings):
    rewriter: Name | None = None
    """The model that writes `request` contrasts, new wordings, and `llm` corruptions or paraphrases."""
    rewriter_base_url: str | None = None
    """The rewriter's endpoint. Without one, the rewriter is a local model."""
    rewriter_key_env: str | None = None
    """The environment variable that holds the rewriter's API key. Default: that of --api-key-env."""


class JudgeSettings(ConnectionSettings, LoadSettings, CacheSettings):
    judge: Name | None = None
    """The model that labels replies in the reconstruction probe, and verifies swaps where there is no expert."""
    judge_base_url: str | None = None
    """The judge's endpoint. Without one, the judge is a local model."""
    judge_key_env: str | None = None
    """The environment variable that holds the judge's API key. Default: that of --api-key-env."""


class WatchSettings(Settings):
    probes: ProbeNames = ()
    """Probes to run during training, separated by commas."""
    eval_splits: Names = ()
    """Splits of --env on which to play episodes during training, such as id,ood."""
    eval_episodes: int = Field(default=32, ge=1)
    """How many episodes to play on each of the --eval-splits."""
    watch_every: int | None = Field(default=None, ge=1)
    """Training steps between runs of --probes and --eval-splits. They also run at the start and at the end."""


class ProbingSettings(
    ProbeSettings, JudgeSettings, RewriterSettings, EnvSettings, LocalModelSettings, GenerationSettings
):
    """Everything that the probes need, whether they run by themselves or during training."""

    model: Name
    """A hub name, a model folder or a LoRA adapter."""
    out: Path
    """The output folder. Repeat the command to resume it."""
    split: str = "train"
    """The split of --env whose tasks are played."""
    seed: int = 0
    """The seed for drawing the samples."""
