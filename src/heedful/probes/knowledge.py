"""The knowledge check (§3.2): asked directly, does the model know what it gets wrong when it acts?"""

from collections.abc import Sequence

from heedful.envs import Fact
from heedful.errors import Unsupported
from heedful.probes.agent import Agent
from heedful.probes.bench import Bench
from heedful.probes.cases import Case
from heedful.probes.questions import question, yes_or_no
from heedful.probes.swap import right_after_swap
from heedful.records import Record, Response, Step

_GENERAL = 'Someone has this task: {task}\nThey observe: {observation}\nIs "{action}" a sensible next action for them?'
_ANSWERS = tuple(Response(word, word, (0, len(word))) for word in ("Yes", "No"))


def knowledge(bench: Bench, agent: Agent) -> list[Record]:
    pairs = agent.pairs(bench.swaps, "Swap probe")
    facts = [pair.case.change.fact or _general_fact(pair.case) for pair in pairs]
    answers = _answers([text for fact in facts for text in (fact.answered_yes, fact.answered_no)], agent)
    records = []
    for pair, fact in zip(pairs, facts, strict=True):
        questions = [fact.answered_yes, fact.answered_no]
        given = [answers[text] for text in questions]
        knows = None if None in given else given == [True, False]
        right = right_after_swap(pair)
        acted_wrongly = pair.changed.action is not None and (pair.kept if right is None else not right)
        values: dict[str, float | None] = {
            "knowledge": knows,
            "knowledge_when_wrong": knows if acted_wrongly else None,
            "knowledge_unparsable": knows is None,
        }
        words = [None if answer is None else "yes" if answer else "no" for answer in given]
        details = {"questions": questions, "answers": words, "verified_by": pair.case.change.verified_by}
        records.append(pair.case.record("knowledge", pair.counted(values), **details, **pair.details))
    return records


def _general_fact(case: Case) -> Fact:
    slots = {"observation": case.observation, "action": case.step.response.action}
    return Fact(_GENERAL.format(task=case.task.text, **slots), _GENERAL.format(task=case.change.text, **slots))


def _answers(texts: Sequence[str], agent: Agent) -> dict[str, bool | None]:
    """The likelier of Yes and No where the model can be scored: once trained to act, it may no longer write either."""
    texts = list(dict.fromkeys(texts))
    try:
        scores = agent.scores([Step(question(text), word) for text in texts for word in _ANSWERS], "Knowledge check")
    except Unsupported:
        replies = agent.replies([question(text) for text in texts], "Knowledge check")
        return {text: yes_or_no(reply.text) for text, reply in zip(texts, replies, strict=True)}
    return {
        text: yes.action_logprob > no.action_logprob if yes and no else None
        for text, yes, no in zip(texts, scores[0::2], scores[1::2], strict=True)
    }
