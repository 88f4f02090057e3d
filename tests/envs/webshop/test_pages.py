import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedful.envs.webshop import WebShop
from heedful.envs.webshop.pages import parse_action

RED_LARGE = "color: red, and size: large"


def body(game):
    return game.observation.text.split(" [SEP] ")[3:]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(["search", "click", "[", "[", "]", "]", "\n", "\r", " ", "A", "İ"])).map("".join))
def test_actions_are_parsed_as_by_a_greedy_pattern(text):
    for action in (text, f"click[{text}", f"search[{text}]"):
        match = re.match(r"(.+)\[(.+)\]", action)
        valid = match and match[1] in ("search", "click")
        assert parse_action(action) == ((match[1], match[2].lower()) if valid else None)


def test_an_item_and_its_tabs(tiny, play):
    game = play(WebShop(tiny), RED_LARGE, "search[oxford]", "click[SHIRT]")
    assert " ; ".join(body(game)) == (
        "< Prev ; size ; large ; x-large ; small ; color ; red ; blue | white ; Oxford Shirt ; Price: $15.0 ; "
        "Rating: N.A. ; Description ; Features ; Reviews ; Buy Now"
    )
    for tab, pieces in [("features", ["Slim fit", ""]), ("description", ["A <b>plain</b>\nshirt."]), ("reviews", [])]:
        game.step(f"click[{tab}]")
        assert body(game) == ["< Prev", *pieces]
        game.step("click[< prev]")


def test_displayed_prices(tiny, play):
    game = play(WebShop(tiny), RED_LARGE, "search[<c> fashion]")
    assert body(game)[4::3] == ["$15.0", "$1200.5", "$5.0 to $9.0"]


def test_hidden_attributes_can_be_shown(tiny, play):
    game = play(WebShop(tiny, show_attrs="true"), RED_LARGE, "search[lamp]", "click[lamp]")
    assert body(game)[-3:] == ["Reviews", "Attributes", "Buy Now"]
    game.step("click[attributes]")
    assert body(game) == ["< Prev", "dimmable", "garden", "lamps", "Garden \u203a Lamps"]


def test_the_receipt_escapes_selections_and_is_final(tiny, play):
    game = play(WebShop(tiny), RED_LARGE, "search[lamp]", "click[lamp]", "click[É<'&]", "click[buy now]")
    receipt = game.observation
    assert r'[SEP] {"color": "\u00e9\u003c\u0027\u0026"} [SEP]' in receipt.text
    assert (receipt.done, receipt.success, receipt.score, receipt.actions) == (True, False, 0, ())
    assert game.step("search[shirt]") == receipt


@pytest.mark.parametrize(
    ("query", "first_piece"),
    [("oxford", "< Prev"), ("oxford item_page", "Page 1"), ("oxford search_results", "Page 0")],
)
def test_a_query_can_confuse_the_way_back(tiny, play, query, first_piece):
    game = play(WebShop(tiny), RED_LARGE, f"search[{query}]", "click[shirt]", "click[features]", "click[< prev]")
    assert body(game)[0].startswith(first_piece)


def test_random_results_are_fresh_on_each_page_and_the_same_in_each_game(generated):
    def pages():
        game = generated.start("7")
        return [game.step(action).text for action in ("search[<r>]", "click[next >]", "click[< prev]")]

    assert pages() == pages()
    assert pages()[0] != pages()[2]
    assert "Page 1 (Total results: 50)" in pages()[2]


@given(st.lists(st.integers(0, 20) | st.text() | st.text().map("search[{}]".format), max_size=20))
def test_any_actions_leave_a_playable_page(generated, moves):
    game = generated.start("0")
    game.step("search[red shirts]")
    for move in moves:
        actions = game.observation.actions or ("",)
        seen = game.step(move if isinstance(move, str) else actions[move % len(actions)])
        assert seen.done == (not seen.actions)
        assert 0 <= seen.score <= seen.done
