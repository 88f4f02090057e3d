"""The paper's split (§8.1): a seeded 30% of the product categories are held out."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from heedful.envs.webshop.catalogue import Product

SPLITS = ("train", "id", "ood")
USUAL_RANGES = {
    "usual_test": slice(500),
    "usual_validation": slice(500, 1500),
    "usual_train": slice(1500, None),
    "all": slice(None),
}
"""The benchmark's own ranges of the shuffled goals. They mix the categories, and share most target products."""

LEVELS: Mapping[str, Callable[[Product], str]] = {
    "query": lambda product: product.query,
    "department": lambda product: product.category,
    "path1": lambda product: " > ".join(product.levels[:1]),
    "path2": lambda product: " > ".join(product.levels[:2]),
    "path3": lambda product: " > ".join(product.levels[:3]),
}

_SHARE = 0.3


@dataclass(frozen=True)
class Partition:
    """`sides` maps each product id to `train`, `id` or `ood`. A goal is on the side of its target product."""

    held_out: frozenset[str]
    sides: Mapping[str, str]


def category_of(product: Product, level: str) -> str:
    return LEVELS[level](product) or "(none)"


def partition(products: Sequence[Product], level: str, seed: int) -> Partition:
    """Hold out 30% of the categories. Each of the others keeps a product for `train`; 30% of the rest go to `id`.

    Sizes count synthetic goals whichever goals are played, so human goals are split in the same way.
    """

    def lot(*name: str) -> bytes:
        return hashlib.sha256(ascii((seed, *name)).encode()).digest()

    def draw(sizes: Mapping[str, int]) -> set[str]:
        # Three of each ten in order of size. A few have most of the goals, and a plain draw can take them all.
        ranked = sorted(sizes, key=lambda name: (-sizes[name], lot("rank", name)))
        tens = (ranked[start : start + 10] for start in range(0, len(ranked), 10))
        return {name for ten in tens for name in sorted(ten, key=lot)[: round(_SHARE * len(ten))]}

    shelves: dict[str, dict[str, int]] = defaultdict(dict)
    for product in products:
        shelves[category_of(product, level)][product.asin] = product.synthetic_goals
    held_out = draw({category: sum(shelf.values()) for category, shelf in shelves.items()})
    sides: dict[str, str] = {}
    spare: dict[str, int] = {}
    for category, shelf in shelves.items():
        sides |= dict.fromkeys(shelf, "ood" if category in held_out else "train")
        if category not in held_out:
            kept = max(shelf, key=lambda asin: (shelf[asin] > 0, lot("keep", asin)))
            spare |= {asin: goals for asin, goals in shelf.items() if asin != kept}
    return Partition(frozenset(held_out), sides | dict.fromkeys(draw(spare), "id"))
