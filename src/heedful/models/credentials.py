"""Where an endpoint's secrets come from, and keeping them out of files and messages."""

import base64
import json
import os
import re
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from heedful.errors import HeedfulError

DEFAULT_KEY_ENV = "OPENAI_API_KEY"

_HIDDEN = "[hidden]"
_MASKED_KEY = r"(?<![\w-])[\w-]+\*{4,}[\w-]*"
# Local servers are given keys such as "test" or "anything", which a model may well write.
_SHORTEST_REAL_KEY = 12


def public_url(base_url: str) -> str:
    """The URL without its user name, password and query, any of which can hold a key."""
    url = _split(base_url)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"


class Credentials:
    """What a request carries to identify its sender: the key, and the URL's user info and query."""

    def __init__(self, base_url: str, key_env: str) -> None:
        url = _split(base_url)
        self.key = _read_key(key_env)
        self.query = dict(parse_qsl(url.query, keep_blank_values=True))
        user, password = unquote(url.username or ""), unquote(url.password or "")
        basic = base64.b64encode(f"{user}:{password}".encode()).decode() if user or password else ""
        self.headers = {"Authorization": f"Basic {basic}"} if basic else {}
        self.advice = f"Check the key in ${key_env}" if self.key else f"Set {key_env} to your key"
        secrets = filter(None, (self.key, password or user, basic, *self.query.values()))
        spellings = {form for text in secrets for form in (text, quote(text, safe=""), json.dumps(text)[1:-1])}
        self._secrets = sorted(spellings, key=len, reverse=True)

    def hide_in_reply(self, text: str) -> str:
        for secret in self._secrets:
            if len(secret) >= _SHORTEST_REAL_KEY:
                text = text.replace(secret, _HIDDEN)
        return text

    def hide_in_error(self, text: str) -> str:
        """Short secrets go too, where they stand as words, and so does a key that the server masked only in part."""
        words = [rf"(?<!\w){re.escape(secret)}(?!\w)" for secret in self._secrets]
        return re.sub("|".join([_MASKED_KEY, *words]), _HIDDEN, self.hide_in_reply(text))


def _split(base_url: str) -> SplitResult:
    try:
        url = urlsplit(base_url.strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and url.geturl().isprintable():
            return url
    except ValueError:
        pass
    # The URL is not shown: where it cannot be parsed, its secrets cannot be found.
    raise HeedfulError("--base-url is not a valid HTTP URL. Write it like http://localhost:8000/v1.")


def _read_key(key_env: str) -> str:
    key = os.environ.get(key_env, "").strip()
    if not key and key_env != DEFAULT_KEY_ENV:
        # Nor is the name shown, as people paste the key itself in its place.
        raise HeedfulError("The environment variable named for the API key is not set. Give its name, not the key.")
    if not (key.isascii() and key.isprintable()):
        raise HeedfulError(f"${key_env} holds characters that no key has, such as a line break. Set it again.")
    return key
