"""The tokens that an epoch of SFT feeds the model, beside the conversations' own and beside one pass a step.

    python -m benchmarks.tokens LOG...

A model of one narrow layer stands in, with a real tokenizer and the default settings. Its embedding counts the tokens.
Qwen3's template rewrites history, since only the latest reply has a think block.
"""

import sys
import tempfile

from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

import heedful
from benchmarks.common import MODEL, TEMPLATES, learner_of, tokens_in
from heedful.seeds import rng, shuffled
from heedful.train.methods import Plain
from heedful.train.samples import samples_of
from heedful.train.settings import SftSettings
from heedful.train.sft import backward, conversations_in_batch

EPISODES = 40


def count(model: str, log: str, template: str) -> str:
    episodes = shuffled(list(heedful.read_episodes(log, warn=len)), rng("benchmark"))[:EPISODES]
    settings = SftSettings(device="cpu", chat_template=TEMPLATES / f"{template}.jinja")
    learner, method, fed, apart = learner_of(model, settings), Plain(samples_of(episodes)), [], 0
    learner.network.get_input_embeddings().register_forward_hook(lambda _, inputs, __: fed.append(inputs[0].numel()))
    size = conversations_in_batch(method, settings)
    for start in range(0, len(method.conversations), size):
        indices = [index for one in method.conversations[start : start + size] for index in one]
        apart += sum(len(item.rows[0].inputs) for item in backward(method, learner, indices, 0)[0])
    own = sum(tokens_in(episode, learner.renderer.tokenizer) for episode in episodes)
    return f"{sum(fed) / own:.2f} times their {own:,} tokens; one pass a step would feed {apart / own:.1f} times"


def main(*logs: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    with tempfile.TemporaryDirectory() as model:
        LlamaForCausalLM(
            LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=32768, **sizes)
        ).save_pretrained(model)
        tokenizer.save_pretrained(model)
        for log in logs:
            for template in ("qwen2_5", "qwen3"):
                print(f"{log}, {template}: {count(model, log, template)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
