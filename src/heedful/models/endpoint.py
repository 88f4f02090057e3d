"""A model behind an OpenAI-compatible chat completions endpoint."""

import json
import random
import re
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from heedful.errors import HeedfulError
from heedful.models.base import Advance, Model, Reply, Sampling
from heedful.models.cache import ReplyCache, cache_key
from heedful.models.completions import Cause, Completion, Failure, end_at_stop, read_response
from heedful.models.credentials import DEFAULT_KEY_ENV, Credentials, public_url
from heedful.progress import notice
from heedful.prompts import chat_messages
from heedful.records import Prompt

__all__ = ["Endpoint", "public_url"]

Request = dict[str, Any]
Outcome = Completion | Failure

_USAGE = (
    *("prompt_tokens", "completion_tokens", "reasoning_tokens"),
    *("requests", "cached_replies", "cut_off_replies", "empty_replies", "failed_requests"),
)
_FIRST_BACKOFF, _LONGEST_BACKOFF, _LONGEST_WAIT = 0.5, 30.0, 600.0
_SECONDS_FOR_LAST_REPLIES = 3.0
_RETRIES_IF_NEVER_REACHED = 2
_REFUSALS_THAT_MEAN_ALL = 32
_UNSUPPORTED = re.compile(
    r"unsupported|not support|not (?:allowed|permitted)|unknown|unrecognized|unexpected|deprecated|only|instead", re.I
)
_IF_REFUSED = {
    "max_tokens": "sent max_completion_tokens in its place",
    "temperature": "left it out, so replies are sampled at the server's default and are not greedy",
    "seed": "left it out, so sampled replies cannot be drawn again",
}


class Endpoint(Model):
    """The model called `name` at `base_url`. The key, if one is needed, is in the environment variable `api_key_env`.

    Replies are kept in the file `cache` as they arrive, and a request is never sent twice once it has been answered.
    `extra_body` is added to every request, over heedful's own fields. `timeout` is in seconds, for each attempt.
    The server counts as down when a request has had `retries` retries during which no other was answered.
    """

    def __init__(
        self,
        name: str,
        base_url: str,
        *,
        api_key_env: str = DEFAULT_KEY_ENV,
        concurrency: int = 8,
        cache: str | Path | None = None,
        extra_body: Mapping[str, Any] | None = None,
        timeout: float = 600.0,
        retries: int = 7,
    ) -> None:
        import openai

        super().__init__(name)
        if concurrency < 1 or timeout <= 0 or retries < 0:
            raise HeedfulError(
                "An endpoint needs a concurrency of at least 1, a timeout above 0 and 0 or more retries."
            )
        self._extra_body = dict(sorted((extra_body or {}).items()))
        if reserved := self._extra_body.keys() & {"model", "messages", "stream"}:
            raise HeedfulError(f"The extra body may not set {min(reserved)!r}. Remove that key.")
        self.usage.update(dict.fromkeys(_USAGE, 0))
        self.url = public_url(base_url)
        self._concurrency, self._retries = concurrency, retries
        self._credentials = Credentials(base_url, api_key_env)
        self._cache = ReplyCache(Path(cache) if cache else None)
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key=self._credentials.key or "none",
            default_headers=self._credentials.headers,
            default_query=self._credentials.query,
            timeout=openai.Timeout(timeout, connect=min(timeout, 10.0)),
            max_retries=0,  # The client would not retry an error or a broken body that comes with status 200.
        )
        self._lock = threading.Lock()
        self._refused: frozenset[str] = frozenset()
        self._answers = 0
        self._paused_until = 0.0

    @property
    def warnings(self) -> list[str]:
        """A sentence for each parameter that the server refused."""
        return [self._refusal_warning(parameter) for parameter in sorted(self._refused)]

    def generate(
        self,
        prompts: Sequence[Prompt],
        sampling: Sampling,
        seeds: Sequence[int] | None = None,
        advance: Advance | None = None,
    ) -> list[Reply]:
        seeds = range(len(prompts)) if seeds is None else seeds
        requests = [self._request(prompt, sampling, seed) for prompt, seed in zip(prompts, seeds, strict=True)]
        keys = [cache_key(self.url, request) for request in requests]
        copies = Counter(keys)
        replies = {key: reply for key in copies if (reply := self._cache.get(key))}
        pending = {key: request for key, request in zip(keys, requests, strict=True) if key not in replies}
        self.usage["cached_replies"] += sum(copies[key] for key in replies)
        if advance and replies:
            advance(sum(copies[key] for key in replies))

        def keep(key: str, completion: Completion) -> None:
            replies[key] = completion.reply
            self.usage.update(completion.tokens)
            if completion.reply.error is None:
                self._cache.put(key, completion.reply)
            if advance:
                advance(copies[key])

        self._send_all(pending, keep)
        ended = [end_at_stop(replies[key], sampling.stop) for key in keys]
        for reply in ended:
            self.usage["cut_off_replies"] += reply.cut_off
            self.usage["empty_replies"] += not (reply.text.strip() or reply.tool_calls or reply.error)
        return ended

    def close(self) -> None:
        self._client.close()

    def _request(self, prompt: Prompt, sampling: Sampling, seed: int) -> Request:
        # `stop` is never sent: servers drop the stop text, also stop inside reasoning, or refuse the parameter.
        request: Request = {"model": self.name, "messages": chat_messages(prompt)}
        request["temperature"] = float(sampling.temperature)
        if sampling.max_tokens is not None and "max_completion_tokens" not in self._extra_body:
            request["max_tokens"] = sampling.max_tokens
        if sampling.temperature > 0:
            request["seed"] = seed % 2**31  # Some servers take no more than a signed 32-bit number.
        if prompt.tools:
            request["tools"] = json.loads(prompt.tools)
        return request | self._extra_body

    def _send_all(self, pending: Mapping[str, Request], keep: Callable[[str, Completion], None]) -> None:
        """Send the requests from several threads, and `keep` each result in this one as it arrives."""
        waiting = deque(pending)
        arrived: SimpleQueue[tuple[str, Outcome | Exception]] = SimpleQueue()
        halt = threading.Event()

        def work() -> None:
            with suppress(IndexError):  # Nothing is left waiting.
                while not halt.is_set():
                    key = waiting.popleft()
                    try:
                        outcome = self._send_with_retries(pending[key], halt)
                    except Exception as error:
                        arrived.put((key, error))
                        return
                    arrived.put((key, outcome))
                    if isinstance(outcome, Failure) and self._dooms_all(outcome, many_refused=False):
                        return

        # Python joins an executor's threads at exit, so with one Ctrl-C would wait for the slowest request.
        workers = [threading.Thread(target=work, daemon=True) for _ in range(min(self._concurrency, len(pending)))]
        refusals = 0
        try:
            for worker in workers:
                worker.start()
            for _ in pending:
                key, outcome = arrived.get()
                if isinstance(outcome, Exception):
                    raise outcome
                if isinstance(outcome, Failure):
                    refusals += outcome.cause is Cause.REFUSED
                    if self._dooms_all(outcome, refusals >= min(len(pending), _REFUSALS_THAT_MEAN_ALL)):
                        halt.set()
                        _join(workers, _SECONDS_FOR_LAST_REPLIES)
                        raise self._fatal(outcome)
                    outcome = Completion(Reply(error=self._quote(outcome)))
                keep(key, outcome)
        finally:
            halt.set()
            while not arrived.empty():
                key, outcome = arrived.get()
                if isinstance(outcome, Completion):
                    keep(key, outcome)

    def _send_with_retries(self, request: Request, halt: threading.Event) -> Outcome:
        retries, backoff, answers = 0, _FIRST_BACKOFF, self._answers
        outcome: Outcome = Failure(Cause.PASSING, "stopped")
        while self._wait_out_pause(halt):
            body = self._adapted(request)
            outcome = self._send(body)
            if isinstance(outcome, Completion):
                break
            if outcome.cause is Cause.REFUSED and self._learn_refusal(body, outcome.message):
                continue
            if answers != self._answers:  # Under a rate limit one request can lose many times while the run advances.
                retries, answers = 0, self._answers
            if retries >= self._retries_for(outcome):
                break
            self._pause(outcome.wait)
            halt.wait(backoff * random.uniform(0.75, 1.0))
            retries, backoff = retries + 1, min(2 * backoff, _LONGEST_BACKOFF)
        return outcome

    def _send(self, body: Request) -> Outcome:
        import httpx2
        import openai

        # Encoded here, since the client's own encoder fails on half a surrogate pair in a log.
        content = json.dumps(body).encode()
        outcome: Outcome
        try:
            try:
                response = self._client.post("/chat/completions", cast_to=httpx2.Response, content=content)
            except openai.APIStatusError as error:
                response = error.response
            budget = body.get("max_completion_tokens") or body.get("max_tokens")
            hide = self._credentials.hide_in_reply
            outcome = read_response(response.status_code, response.headers, response.text, budget, hide)
        except openai.APIConnectionError as error:
            reason = error.__cause__ or error
            unreachable = isinstance(reason, httpx2.ConnectError | httpx2.ConnectTimeout)
            outcome = Failure(Cause.UNREACHABLE if unreachable else Cause.PASSING, f"{type(reason).__name__}: {reason}")
        with self._lock:
            self._answers += isinstance(outcome, Completion)
            self.usage["requests"] += 1
            self.usage["failed_requests"] += isinstance(outcome, Failure) or outcome.reply.error is not None
        return outcome

    def _adapted(self, request: Request) -> Request:
        refused = self._refused
        body = {name: value for name, value in request.items() if name not in refused}
        if "max_tokens" in refused and "max_tokens" in request:
            body["max_completion_tokens"] = request["max_tokens"]
        return body

    def _learn_refusal(self, body: Request, message: str) -> bool:
        """Remember the parameters that the server says it does not take, and tell whether it named any."""
        named = {name for name in _IF_REFUSED if name in body and re.search(rf"\b{name}\b", message)}
        if not named or not _UNSUPPORTED.search(message):
            return False
        with self._lock:
            for parameter in sorted(named - self._refused):
                notice(self._refusal_warning(parameter))
            self._refused |= named
        return True

    def _refusal_warning(self, parameter: str) -> str:
        return f"{self.name} refuses {parameter}; heedful {_IF_REFUSED[parameter]}."

    def _retries_for(self, failure: Failure) -> int:
        if failure.cause not in (Cause.PASSING, Cause.UNREACHABLE) or failure.wait > _LONGEST_WAIT:
            return 0
        if failure.cause is Cause.UNREACHABLE and not self._answers:
            return min(self._retries, _RETRIES_IF_NEVER_REACHED)
        return self._retries

    def _pause(self, seconds: float) -> None:
        """Hold back every thread: a rate limit is on the account, not on one request."""
        with self._lock:
            if seconds >= 10 and self._paused_until < time.monotonic():
                notice(f"{self.url} asks for a pause of {seconds:.0f} s.")
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _wait_out_pause(self, halt: threading.Event) -> bool:
        """Whether to go on."""
        while (left := self._paused_until - time.monotonic()) > 0 and not halt.wait(left):
            pass
        return not halt.is_set()

    def _dooms_all(self, failure: Failure, many_refused: bool) -> bool:
        if failure.cause is Cause.REFUSED:
            return many_refused and not (self._answers or self.usage["cached_replies"])
        return failure.cause is not Cause.PROMPT

    def _quote(self, failure: Failure) -> str:
        # Hidden before it is shortened, or the start of a key would be left.
        text = " ".join(self._credentials.hide_in_error(failure.message).split())
        return text if len(text) <= 400 else text[:400] + "..."

    def _fatal(self, failure: Failure) -> HeedfulError:
        problem, remedy = {
            Cause.PASSING: ("kept failing", "Check the server, or lower the concurrency"),
            Cause.UNREACHABLE: ("could not be reached", "Check that the server runs, and --base-url"),
            Cause.REFUSED: ("refused every request", "Check --model and the request's settings"),
            Cause.KEY: ("refused access", self._credentials.advice),
            Cause.CREDIT: ("wants payment", "Add credit to the account"),
            Cause.ADDRESS: ("was not found", "Check --model, and --base-url, which usually ends in /v1"),
        }[failure.cause]
        if failure.wait > _LONGEST_WAIT:
            problem, remedy = f"asks for a pause of {failure.wait / 60:,.0f} minutes", "Wait that long"
        return HeedfulError(
            f"{self.name} at {self.url} {problem} ({self._quote(failure)}). {remedy}. "
            "The same command resumes from the replies that have arrived."
        )


def _join(threads: Sequence[threading.Thread], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(0.0, deadline - time.monotonic()))
