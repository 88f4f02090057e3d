"""Loading Hugging Face models, adapters and tokenizers, with errors that a user can act on."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from transformers.utils.peft_utils import find_adapter_config_file

from heedful import migrations
from heedful.errors import HeedfulError
from heedful.files import read_text
from heedful.models.cpu import has_bf16_instructions
from heedful.models.onednn import speed_up_linear_layers
from heedful.models.settings import LoadSettings
from heedful.progress import notice
from heedful.prompts.tokens import Renderer
from heedful.runs import CARD
from heedful.versions import CHAT_FORMAT_KEY

transformers.utils.logging.disable_progress_bar()

_LONGEST_DEFAULT = 32_768
_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}{{ message.role }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' }}\n{% endfor %}{{ 'assistant:\n' if add_generation_prompt }}"
)


def choose_device(settings: LoadSettings) -> torch.device:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise HeedfulError("--device is cuda, but torch finds no GPU. Use --device cpu, or install a CUDA build.")
    if settings.device == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


def choose_dtype(settings: LoadSettings) -> torch.dtype:
    on_gpu = choose_device(settings).type == "cuda"
    if settings.precision == "auto":
        return torch.bfloat16 if on_gpu and torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    if settings.precision == "bf16" and not on_gpu and not has_bf16_instructions():
        _warn_of_slow_bf16()
    return torch.bfloat16 if settings.precision == "bf16" else torch.float32


@cache
def _warn_of_slow_bf16() -> None:
    notice("This CPU has neither AVX-512 BF16 nor AMX, so bf16 may be many times slower than --precision fp32.")


def choose_token_budget(settings: LoadSettings) -> int:
    return settings.token_budget or (4096 if choose_device(settings).type == "cuda" else 640)


def adapter_base(name: str) -> str | None:
    """The model that a LoRA adapter was trained on, or None if `name` is a whole model."""
    with _explained(name):
        if find_adapter_config_file(name) is None:
            return None
        from peft import PeftConfig

        return str(PeftConfig.from_pretrained(name).base_model_name_or_path)


def load_config(name: str, settings: LoadSettings) -> Any:
    base = adapter_base(name) or name
    with _explained(base):
        return AutoConfig.from_pretrained(base, trust_remote_code=settings.trust_remote_code)


def load_renderer(name: str, settings: LoadSettings) -> Renderer:
    config = load_config(name, settings)
    base = adapter_base(name) or name
    source = name if (Path(name) / "tokenizer_config.json").exists() else base
    with _explained(source):
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=settings.trust_remote_code)
    if (Path(name) / CARD).is_file():
        tokenizer.init_kwargs = migrations.upgrade_tokenizer_config(tokenizer.init_kwargs)
    if newest := settings._chat_format:
        tokenizer.init_kwargs[CHAT_FORMAT_KEY] = min(newest, tokenizer.init_kwargs.get(CHAT_FORMAT_KEY, newest))
    return renderer_for(tokenizer, config, load_generation_config(base, config), settings)


def renderer_for(tokenizer: Any, config: Any, generation_config: Any, settings: LoadSettings) -> Renderer:
    if chosen := settings.chat_template:
        tokenizer.chat_template = _PLAIN_TEMPLATE if chosen == "plain" else read_text(Path(chosen))
    if not tokenizer.chat_template:
        raise HeedfulError(
            f"{tokenizer.name_or_path} has no chat template. Pass --chat-template plain, or the path of a Jinja file."
        )
    own_limit = getattr(config.get_text_config(), "max_position_embeddings", None) or sys.maxsize
    stops = generation_config.eos_token_id
    max_length = min(settings.max_length or _LONGEST_DEFAULT, own_limit)
    return Renderer(tokenizer, max_length, stops if isinstance(stops, list) else [stops])


def load_generation_config(name: str, config: Any) -> Any:
    try:
        return GenerationConfig.from_pretrained(name)
    except OSError:
        return GenerationConfig.from_model_config(config)


def load_network(name: str, settings: LoadSettings, dtype: torch.dtype, *, merge: bool = True) -> Any:
    """The causal model on the CPU. An adapter is merged into its base, or else left on it to be trained further."""
    base = adapter_base(name)
    with _explained(base or name):
        # Load the base in fp32: a small adapter update would be lost if it were merged into bf16 weights.
        network = AutoModelForCausalLM.from_pretrained(
            base or name, dtype=torch.float32 if base else dtype, trust_remote_code=settings.trust_remote_code
        )
    if choose_device(settings).type == "cpu":
        speed_up_linear_layers(network)
    if base is None:
        return network
    from peft import PeftModel

    with _explained(name):
        adapted = PeftModel.from_pretrained(network, name, is_trainable=not merge, torch_device="cpu")
    if not merge:
        return adapted
    merged = adapted.merge_and_unload().requires_grad_(True)
    for parameter in merged.parameters():  # Not `.to(dtype)`, which would round the rotary frequencies too.
        parameter.data = parameter.data.to(dtype)
    return merged


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise HeedfulError(f"{name} comes with its own code. Read it, then pass --trust-remote-code.") from error
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise HeedfulError(
            f"Cannot load the model {name}: {reason}. Name a Hugging Face model or a folder that holds one."
        ) from error
