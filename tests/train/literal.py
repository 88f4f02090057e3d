"""The paper's equations, one unpadded forward pass at a time, with nothing of heedful's training code."""

import torch
from transformers import AutoTokenizer

from heedful.prompts import chat_messages

IGNORE_INDEX = -100


def token_ids(folder, prompt, response):
    """The prompt's ids, the response's, and how many of those are the restatement."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    text = tokenizer.apply_chat_template(chat_messages(prompt), tokenize=False, add_generation_prompt=True)
    restatement = response.text[: response.text.index("\n") + 1]
    return tokenizer.encode(text), tokenizer.encode(response.text + "<|im_end|>"), len(tokenizer.encode(restatement))


def forward(network, prompt, response, skip=0):
    labels = [IGNORE_INDEX] * (len(prompt) + skip) + response[skip:]
    return network(torch.tensor([prompt + response]), labels=torch.tensor([labels]), output_hidden_states=True)


def sft_loss(network, pairs):
    total = sum(forward(network, prompt, response).loss * len(response) for prompt, response in pairs)
    return total / sum(len(response) for _, response in pairs)


def task_perturbed_loss(network, reference, folder, steps, swaps, weight=0.3, eps=1e-6):
    """§10. Returns the total, the SFT loss, the floor and each sample's hinge."""
    pairs, hinges = [], []
    for step, swap in zip(steps, swaps, strict=True):
        vanilla, response, skip = token_ids(folder, step.prompt, step.response)
        perturbed = token_ids(folder, step.prompt.with_task(swap), step.response)[0]
        with torch.no_grad():
            nll_vanilla_ref = forward(reference, vanilla, response, skip).loss
            nll_perturb_ref = forward(reference, perturbed, response, skip).loss
        nll_vanilla = forward(network, vanilla, response, skip).loss
        nll_perturb = forward(network, perturbed, response, skip).loss
        rho_ref, rho_cur = nll_perturb_ref / (nll_vanilla_ref + eps), nll_perturb / (nll_vanilla + eps)
        hinges.append(torch.clamp(rho_ref.log() - rho_cur.log(), min=0))
        pairs.append((vanilla, response))
    sft, floor = sft_loss(network, pairs), torch.stack(hinges).mean()
    return sft + weight * floor, sft, floor, hinges


def assert_same_gradients(network, other, tolerance=2e-6):
    expected = dict(other.named_parameters())
    compared = [name for name, parameter in network.named_parameters() if parameter.requires_grad]
    assert max(expected[name].grad.abs().max() for name in compared) > 100 * tolerance
    for name in compared:
        torch.testing.assert_close(network.get_parameter(name).grad, expected[name].grad, atol=tolerance, rtol=1e-4)
