"""From played episodes to GRPO's samples: rewards, then advantages, then swaps (§5.1.0.1)."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from heedful.models.packing import Row
from heedful.prompts.thoughts import has_thought
from heedful.prompts.tokens import Renderer, TooLong
from heedful.records import Prompt, Task
from heedful.rollout import Rollout
from heedful.seeds import shuffled
from heedful.train.objectives import group_advantages
from heedful.train.settings import GrpoSettings


@dataclass(frozen=True, slots=True)
class Experience:
    """One step of one episode, as a training sample.

    `row` holds the token ids as they were sampled. If the sample was `swapped`, its prompt has another task.
    """

    row: Row
    prompt: Prompt
    task: Task
    reward: float
    advantage: float
    well_formed: bool
    sampler_logprobs: tuple[float, ...]
    swapped: bool = False


def experience_of(group: Sequence[Rollout], settings: GrpoSettings) -> list[Experience]:
    """One sample for each step of a group's episodes.

    Every step gets its episode's reward, plus the penalty if its own reply is malformed. Episodes that ended in an
    error say nothing about the agent, and are left out.

    In a chat, any words are well formed. If no chat of the group was solved, the penalty would be the only signal, and
    would teach the agent to stop calling tools. So such a group gets none.
    """
    samples = []
    is_penalised = any(not played.converses or played.episode.success for played in group if not played.episode.error)
    penalty = settings.format_penalty if is_penalised else 0.0
    for played in group:
        episode = played.episode
        for number, (step, reply) in enumerate(
            zip(episode.steps, played.replies, strict=True) if not episode.error else ()
        ):
            reasoned = bool(reply.reasoning) or has_thought(reply.text)
            well_formed = played.acts(step.response) and (played.converses or reasoned)
            reward = settings.success_reward * bool(episode.success) + penalty * (not well_formed)
            # What shares most is kept in one pass: a chat's steps, or else the same step of all the group's episodes.
            together = episode.id if played.converses else f"{group[0].episode.id}, step {number + 1}"
            name = f"episode {episode.id}, step {number + 1}"
            row = Row(reply.prompt_ids, reply.token_ids, name, conversation=together)
            samples.append(Experience(row, step.prompt, episode.task, reward, 0.0, well_formed, reply.logprobs))
    advantages = group_advantages([sample.reward for sample in samples])
    return [replace(sample, advantage=advantage) for sample, advantage in zip(samples, advantages, strict=True)]


def swap_negatives(
    samples: Sequence[Experience],
    share: float,
    neighbours: Mapping[str, Sequence[Task]],
    renderer: Renderer,
    draw: random.Random,
) -> list[Experience]:
    """Put a share of the samples with a negative advantage under a neighbouring task. Advantage and response stay."""
    result = list(samples)
    negative = [index for index, sample in enumerate(samples) if sample.advantage < 0]
    for index in shuffled(negative, draw)[: round(share * len(negative))]:
        sample = samples[index]
        prompt = sample.prompt.with_task(draw.choice(neighbours[sample.task.text]).text)
        try:
            ids = renderer.encode_prompt(prompt, len(sample.row.response)).ids
        except TooLong:
            continue  # The logged share of swapped samples shows it.
        row = replace(sample.row, prompt=ids, conversation="")
        result[index] = replace(sample, row=row, prompt=prompt, swapped=True)
    return result
