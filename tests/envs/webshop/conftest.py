import json

import pytest

from heedful.envs.webshop import WebShop


@pytest.fixture(scope="session")
def official(test_data):
    return test_data / "webshop"


@pytest.fixture(scope="session")
def recorded(official):
    def read(name):
        with (official / name).open(encoding="utf-8") as file:
            return [json.loads(line) for line in file]

    return read


@pytest.fixture(scope="session")
def real(official):
    return WebShop(official)


@pytest.fixture(scope="session")
def generated():
    return WebShop()


@pytest.fixture(params=["generated", "real"], scope="session")
def env(request):
    return request.getfixturevalue(request.param)


def listing(asin, name, query, path, pricing, options=None, **fields):
    groups = {group: [{"value": value} for value in values] for group, values in (options or {}).items()}
    return {
        "asin": asin,
        "name": name,
        "full_description": "",
        "small_description": [],
        "pricing": pricing,
        "customization_options": groups or "",
        "category": path.split()[0].lower(),
        "query": query,
        "product_category": path.replace(">", "\u203a"),
    } | fields


@pytest.fixture
def tiny(tmp_path):
    """A data folder with four products, small enough to work out by hand."""
    shirts = "Fashion > Men > Shirts"
    products = [
        listing(
            "SHIRT",
            "Oxford Shirt",
            " Shirts",
            shirts,
            "$15.00",
            {"Size": ["Large", "X-Large", "Small"], "Color": ["Red", " Blue/White "]},
            small_description=["Slim fit ", ""],
            full_description="A <b>plain</b>\nshirt.",
        ),
        listing("DEAR", "Silk Shirt", "shirts", shirts, "$1,200.50", small_description="Slim fit"),
        listing("BAGGY", "Baggy Shirt", "shirts", shirts, "$5 - $9 - $99"),
        listing("LAMP", "Desk Lamp", "lamps", "Garden > Lamps", None, {"Color": ["1877brown", "é<'&"]}),
    ]
    entries = {
        asin: {"attributes": [wish], "instruction": f"Find me {wish} {kind}", "instruction_attributes": [wish]}
        for asin, wish, kind in [
            ("SHIRT", "slim fit", "shirts"),
            ("DEAR", "slim fit", "shirts"),
            ("BAGGY", "loose fit", "shirts"),
            ("LAMP", "dimmable", "lamps"),
        ]
    }
    (tmp_path / "items_shuffle_1000.json").write_text(json.dumps(products))
    (tmp_path / "items_ins_v2_1000.json").write_text(json.dumps(entries))
    (tmp_path / "title_nouns.json").write_text(json.dumps({p["asin"]: p["name"].lower().split() for p in products}))
    return tmp_path


@pytest.fixture
def play():
    """Start the one task whose text holds `words`, and play some actions."""

    def start(env, words, *actions):
        (task_id,) = (task_id for task_id in env.task_ids("all") if words in env.task(task_id).text)
        game = env.start(task_id)
        for action in actions:
            game.step(action)
        return game

    return start
