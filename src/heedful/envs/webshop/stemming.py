"""Porter's stemmer in his later reference version, which is Lucene's.

Snowball's `porter` is the 1980 version and gives other stems. NLTK's `MARTIN_EXTENSIONS` mode gives the same ones, and
the tests hold this file to it, but importing NLTK takes longer than starting the whole shop.
"""

_PLURALS = {"sses": "ss", "ies": "i", "ss": "ss", "s": ""}
_DOUBLE_SUFFIXES = {
    "ational": "ate", "tional": "tion", "enci": "ence", "anci": "ance", "izer": "ize", "bli": "ble", "alli": "al",
    "entli": "ent", "eli": "e", "ousli": "ous", "ization": "ize", "ation": "ate", "ator": "ate", "alism": "al",
    "iveness": "ive", "fulness": "ful", "ousness": "ous", "aliti": "al", "iviti": "ive", "biliti": "ble", "logi": "log",
}  # fmt: skip
_DERIVATIONS = {"icate": "ic", "ative": "", "alize": "al", "iciti": "ic", "ical": "ic", "ful": "", "ness": ""}
_ENDINGS = dict.fromkeys(
    ("al", "ance", "ence", "er", "ic", "able", "ible", "ant", "ement", "ment", "ent", "ou", "ism", "ate", "iti", "ous",
     "ive", "ize"), "",
)  # fmt: skip


def stem(word: str) -> str:
    """The stem of a lower-case word: `washable` gives `washabl`, `batteries` gives `batteri`."""
    if len(word) <= 2:
        return word
    word = _drop_inflection(_replace(word, _PLURALS, measure=0))
    if word.endswith("y") and "v" in _shape(word[:-1]):
        word = word[:-1] + "i"
    word = _replace(_replace(word, _DOUBLE_SUFFIXES, measure=1), _DERIVATIONS, measure=1)
    word = _replace(word, {"ion": ""} if word.endswith(("sion", "tion")) else _ENDINGS, measure=2)
    if word.endswith("e") and _measure(word[:-1]) > (1 if _ends_short(word[:-1]) else 0):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _measure(word) > 1 else word


def _replace(word: str, rules: dict[str, str], measure: int) -> str:
    """Apply the first rule whose suffix fits, if what precedes the suffix has at least this measure."""
    if not word.endswith(tuple(rules)):
        return word
    suffix = next(filter(word.endswith, rules))
    root = word.removesuffix(suffix)
    return root + rules[suffix] if _measure(root) >= measure else word


def _drop_inflection(word: str) -> str:
    if word.endswith("eed"):
        return _replace(word, {"eed": "ee"}, measure=1)
    root = word.removesuffix("ed" if word.endswith("ed") else "ing")
    if root == word or "v" not in _shape(root):
        return word
    if root.endswith(("at", "bl", "iz")):
        return root + "e"
    if root[-2:-1] == root[-1] and _shape(root).endswith("c"):
        return root if root[-1] in "lsz" else root[:-1]
    return root + "e" if _measure(root) == 1 and _ends_short(root) else root


def _shape(word: str) -> str:
    """`v` for each vowel and `c` for each consonant. A `y` after a consonant is a vowel."""
    shape = ""
    for letter in word:
        shape += "v" if letter in "aeiou" or (letter == "y" and shape.endswith("c")) else "c"
    return shape


def _measure(word: str) -> int:
    return _shape(word).count("vc")


def _ends_short(word: str) -> bool:
    return _shape(word).endswith("cvc") and word[-1] not in "wxy"
