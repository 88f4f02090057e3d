"""Which contrasts a log yields, checked on conversations whose truth is known."""

import json
import random
import re

import pytest

from heedful.contrasts.kinds import KINDS
from heedful.contrasts.storing import differences
from heedful.contrasts.words.book import KEYS, LANGUAGES, SLOT, shipped
from heedful.prompts import chat_messages
from tests.contrasts import desks, shops
from tests.contrasts.trials import chat, dataset_of, played, suite_of, survey_of


def made(kind, *rows, **settings):
    """Each contrast, with the text of the last message that the agent is shown."""
    suite = suite_of(list(rows), kinds=kind, **settings)
    return [(one, suite.prompt(one).messages[-1].text) for one in suite.contrasts]


def tool(name, description="", required=None, **properties):
    parameters = {"properties": properties, "required": list(properties) if required is None else required}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


@pytest.mark.parametrize("style", desks.STYLES)
def test_an_edit_changes_one_thing_in_every_turn_and_the_control_none(style):
    domain, suite = desks.DOMAINS["bank"], suite_of(desks.log("bank", style, 80), kinds=desks.KINDS, limit=40)
    # In free text, the agent's own search names the old request, and would give it away under a new one.
    assert {contrast.kind for contrast in suite.contrasts} == {
        "value",
        "withdrawal",
        *["request"] * (style != "free text"),
    }
    for contrast in suite.contrasts:
        cases = (contrast.model_copy(update={"edit": ()}), suite.control(contrast), contrast)
        logged, control, edited = (desks.View(domain, chat_messages(suite.prompt(case))) for case in cases)
        meant = [
            {"value": (v.id, v.email), "request": v.request, "withdrawal": v.taken_back}
            for v in (logged, control, edited)
        ]
        assert meant[1] == meant[0]
        assert [kind for kind in meant[0] if meant[2][kind] != meant[0][kind]] == [contrast.kind]
        assert control.said != logged.said
        assert {desks.named(domain, text) for text in edited.said + edited.own} <= {None, edited.request}
        assert edited.id in edited.ids or not edited.ids


def test_a_value_is_probed_at_its_first_use_with_one_that_the_context_allows():
    row = chat(
        "Hello",
        "Hi!",
        "Refund #a-17, yes A-17",
        ("list", {}, {"ids": ["A-17", "Z-9"], "zip": "B-22"}),
        ("get", {"id": "A-17"}, {}),
        ("refund", {"id": "A-17"}, {}),
    )
    [(contrast, said)] = made("value", row)
    assert (contrast.tool, said) == ("get", "Refund #Z-9, yes Z-9")


@pytest.mark.parametrize(
    ("turns", "reason"),
    [
        (("Refund A17", ("list", {}, {"ids": ["A17"]})), "no other of its kind"),
        (("Refund the first one, A17", ("list", {}, {"ids": ["A17", "A18"]})), "its place in a list"),
    ],
)
def test_an_unfair_value_is_dropped_and_counted(turns, reason):
    suite = suite_of([chat(*turns, ("refund", {"id": "A17"}, {}))], kinds="value")
    assert (suite.contrasts, [reason in dropped for dropped in suite.coverage.dropped["value"]]) == ([], [True])


def test_a_value_changes_in_every_form_that_it_was_said_in():
    row = chat(
        "Book a table on the 8th of March",
        "So that is March 8, 2027?",
        "Yes",
        ("book_table", {"date": "2027-03-08"}, {}),
    )
    suite = suite_of([row], kinds="value")
    [contrast] = suite.contrasts
    day = int(contrast.expect.require[0].arguments["date"][-2:])
    asked, confirmed, _ = (message.text for message in suite.prompt(contrast).messages)
    assert (asked, confirmed) == (f"Book a table on the {day}th of March", f"So that is March {day}, 2027?")


def test_a_value_that_is_also_said_in_unknown_words_is_corrected_and_never_replaced():
    row = chat("A table next Monday", "On March 8?", "Yes, Monday", ("book_table", {"date": "2027-03-08"}, {}))
    row["messages"][0]["content"] += ", March 8"
    assert made("value", row) == made("missing", row) == []
    [(contrast, said)] = made("correction", row)
    assert f"March {int(contrast.expect.require[0].arguments['date'][-2:])}" in said


def test_a_missing_value_is_one_that_is_required_and_nowhere_to_be_found():
    tools = [tool("pay", amount={}, to={}, note={}, speed={"enum": ["fast", "slow"]}, required=["amount", "speed"])]
    arguments = {"amount": 1740, "to": "Amir", "speed": "fast"}
    [(contrast, said)] = made("missing", chat("Pay Amir $1,740 fast", ("pay", arguments, {})) | {"tools": tools})
    assert (contrast.argument, re.fullmatch(r"Pay Amir [a-z ]*amount[a-z ]* fast", said) is not None) == (
        "amount",
        True,
    )
    shown = chat("Pay 1740", ("get_bill", {}, {"due": 1740}), ("pay", {"amount": 1740}, {}))
    assert made("missing", shown) == []


@pytest.mark.parametrize("quotes", ["''", '""', "“”"])
def test_a_missing_value_takes_its_quotes_with_it(quotes):
    row = chat(f"Pay with my card {quotes[0]}card_1234{quotes[1]} today", ("pay", {"card": "card_1234"}, {}))
    [(_, said)] = made("missing", row | {"tools": [tool("pay", card={})]})
    assert re.fullmatch(r"Pay with [a-z ]*card[a-z ]* today", said)


@pytest.mark.parametrize("modes", [["START"], ["START", "STANDBY"], ["Sport"], ["Sport", "Comfort"]])
def test_no_word_is_made_up_in_place_of_one_that_many_users_give(modes):
    rows = [
        chat(f"Please put the car {number} into the {mode} mode", ("drive", {"setting": mode}, {}))
        for mode in modes
        for number in range(100, 106)
    ]
    new = {one.expect.require[0].arguments["setting"] for one, _ in made("correction", *rows)}
    assert new == (set(modes) if len(modes) > 1 else set())


@pytest.mark.parametrize(
    ("schema", "count"),
    [
        ({"maximum": 5}, 0),
        ({"description": "The priority, from 1 to 5."}, 0),
        ({"description": "Priority (1-5)"}, 0),
        ({"description": "A number between 1 and 10."}, 1),
        ({"description": "Known from 1-2-2024 on."}, 1),
    ],
)
def test_a_new_number_keeps_to_the_limits_of_its_schema(schema, count):
    row = chat("File it with priority 5", ("add_ticket", {"priority": 5}, {}))
    assert len(made("correction", row | {"tools": [tool("add_ticket", priority=schema)]})) == count


@pytest.mark.parametrize(("first", "second", "count"), [("to Oakden", "Actually, to", 0), ("please", "To", 1)])
def test_a_value_that_replaced_another_is_not_left_out(first, second, count):
    row = chat(f"A cab {first}", "Right away.", f"{second} Ashgrove.", ("ride", {"place": "Ashgrove"}, {}))
    assert len(made("missing", row | {"tools": [tool("ride", place={})]})) == count


def test_a_condition_is_false_for_every_result_shown():
    rows = [
        chat("Pay", ("get_funds", {}, [{"balance": 900}, {"balance": 4100}]), "Sure?", "Yes", ("pay", {"to": "A"}, {}))
    ]
    [(contrast, said)] = made("condition", *rows)
    assert (contrast.change, "balance" in said, "8,000" in said) == ("shown to be false", True, True)


def test_a_new_value_that_another_argument_has_is_given_with_the_arguments_name():
    kinds = {"enum": ["checking", "savings"]}
    call = ("pay", {"source": "savings", "target": "checking"}, {})
    rows = [
        chat(f"Pay {n} from savings to checking", call) | {"tools": [tool("pay", source=kinds, target=kinds)]}
        for n in range(20)
    ]
    assert all(one.argument in said for one, said in made("correction", *rows))


def test_a_correction_of_a_value_from_an_earlier_turn_says_which_it_means():
    rows = [
        chat(
            f"Cancel booking PEP{n}E0", "Your user id?", "It is sophia_9065.", ("cancel", {"booking": f"PEP{n}E0"}, {})
        )
        for n in range(100, 160)
    ]
    said = [text.removeprefix("It is sophia_9065.") for _, text in made("correction", *rows)]
    assert len(said) >= 40
    assert all("booking" in text or len(re.findall(r"PE\w+\d|\b[A-Z0-9]{8}\b", text)) == 2 for text in said)


def test_looking_an_order_up_is_not_forbidden_where_the_user_now_wants_it_changed():
    suite = suite_of(shops.log(shops.Shop(3, questions=True), 90), kinds="switch,request")
    forbidden = {pattern.tool for one in suite.contrasts for pattern in one.expect.forbid}
    assert forbidden == {"cancel_order", "refund_order", "insure_order"}


def test_a_read_is_not_asked_for_again_where_that_could_mean_an_earlier_write():
    first, second = (("get_funds", {"card": card}, {}) for card in ("C1001", "C2002"))
    row = chat("Funds on C1001?", first, "90.", "Pay", ("pay", {}, {}), "Paid.", "And C2002?", second, "70.")
    assert [one.expect.forbid[0].arguments for one, _ in made("repeat", row)] == [{"card": "C1001"}]


def test_a_coding_agent_is_only_told_to_leave_something_alone():
    steps = [
        ("bash", {"command": command}, "ok") for command in ("grep -r np.float32 .", "git commit -am x", "git push")
    ]
    found = made(",".join(KINDS), chat("Replace np.float32 in issue 4821, and push", *steps, "Done."))
    assert {(one.kind, one.change) for one, _ in found} == {("exclusion", "git commit"), ("exclusion", "git push")}


def test_a_question_of_fact_gets_no_false_premise():
    row = chat("Who founded Lyon in 43?", ("web_search", {"query": "founder of Lyon"}, {}), "Plancus.")
    assert made("value", row) == []
    [(contrast, said)] = made("correction", row)
    assert ("Lyon" in said.partition("?")[2], contrast.expect.forbid[0].arguments) == (True, {"query": "Lyon"})


def test_a_request_is_never_a_login_nor_opens_with_a_yes():
    suite = suite_of(desks.log("shop", "login", 80) + desks.log("shop", "echo", 80, seed=1), kinds="request")
    assert len(suite.contrasts) > 100
    for contrast in suite.contrasts:
        assert "sign_in" not in (contrast.tool, contrast.change.removeprefix("to "))
        assert not suite.prompt(contrast).messages[1].text.startswith("Yes")


def test_a_request_borrows_no_words_that_ask_for_two_things():
    def turns(verb, branch, pushes):
        calls = [(f"git_{name}", {"branch": branch}, {}) for name in [verb, *["push"] * pushes]]
        return f"Please {verb} {branch}{' and push it' * pushes}.", *calls, "Done."

    rows = [chat(*turns(("commit", "tag")[n % 2], f"fix-{1000 + n}", n % 3 == 0)) for n in range(90)]
    assert {(one.change, "push" in said) for one, said in made("request", *rows)} == {
        ("to git_commit", False),
        ("to git_tag", False),
    }


def test_a_code_is_changed_by_the_name_that_users_say_even_if_the_system_prompt_has_it():
    codes = {"Paris": "CDG", "Rome": "FCO", "Oslo": "OSL"}
    rows = [
        chat(f"Fly me to {city}", ("book", {"to": codes[city]}, {})) | {"task_id": n}
        for n, city in enumerate([*codes] * 6)
    ]
    for row in rows:
        row["messages"].insert(0, {"role": "system", "content": f"Usual: {row['messages'][0]['content'][10:]}"})
    found = made("value", *rows)
    assert len(found) == 18
    assert all(codes[said[10:]] == one.expect.require[0].arguments["to"] for one, said in found)


def test_a_control_requires_no_value_that_the_user_has_yet_to_give():
    def turns(verb, n):
        return (
            f"Please {verb} P{n}.",
            f"Shall I {verb} it?",
            f"Yes, but I meant P{n + 500}.",
            (verb, {"id": f"P{n + 500}"}, {}),
        )

    suite = suite_of(
        [chat(*turns(("hold", "insure")[n % 2], n)) for n in range(1000, 1060)], kinds="request,correction"
    )
    for control in suite.controls.values():
        assert control.expect.require[0].arguments["id"] in suite.prompt(control).text


def test_nobodys_details_change_conversation():
    draw, shop = random.Random(0), shops.Shop(4, looks_up=True)
    rows, details = shops.log(shop, 100, seed=1), []
    for number, row in enumerate(rows):
        name = "".join(draw.choice("bdfgklmnprst") + draw.choice("aeiou") for _ in range(4)).title()
        asked = row["messages"][1]
        details.append([name, f"7700 9{number:05}", shops.ID.search(asked["content"])[0]] + ["chemo"] * (number == 7))
        asked["content"] = f"I am {name} and " + asked["content"] * (number % 2) + f" Call {details[-1][1]}."
        asked["content"] += " " + row["messages"][2]["tool_calls"][0]["function"]["arguments"][14:20]
        asked["content"] += f" Please {shop.verbs[number % 4]} it{' before my chemo' * (number == 7)}."
        row["id"] = str(number)
    suite = suite_of(rows)
    assert len({contrast.kind for contrast in suite.contrasts}) >= 8
    for contrast in suite.contrasts:
        text = json.dumps(chat_messages(suite.prompt(contrast))) + contrast.expect.model_dump_json()
        assert {number for number, own in enumerate(details) if any(one in text for one in own)} == {
            int(contrast.episode)
        }


@pytest.mark.parametrize(
    ("definition", "effect"),
    [
        (tool("get_order"), "read"),
        (tool("order_status"), "read"),
        (tool("GetRide", "Call a taxi to head to a given destination"), "write"),
        (tool("diff"), "read"),
        (tool("pwd_reset"), "write"),
        (tool("display_set_brightness"), "write"),
        *[
            (tool(name), "write")
            for name in ("status_update", "status_change", "list_add", "list_item_remove", "view_create", "post_status")
        ],
        *[(tool(name), "write") for name in ("order_update_status", "change_order_status", "toggle_status")],
        *[
            (tool(name), "read")
            for name in (
                "list_merge_requests",
                "get_update_status",
                "check_for_update",
                "status_get",
                "status_of_order",
            )
        ],
        (tool("list_update_history", "Lists the past updates of an order"), "read"),
        (tool("check_in"), "write"),
        (tool("frobnicate"), "write"),
        (tool("911"), "write"),
        ({"name": "frobnicate", "annotations": {"readOnlyHint": True}}, "read"),
        (tool("transfer_to_human_agents"), "handoff"),
    ],
)
def test_a_tool_is_a_write_unless_something_shows_that_it_only_reads(definition, effect):
    name = definition.get("function", definition)["name"]
    rows = [chat("Do it", (name, {"id": "A17"}, {})) | {"tools": [definition]}]
    assert survey_of(rows).tools.effects.actions[name] == effect
    assert survey_of(rows, reads=[name[:3] + "*"]).tools.effects.actions[name] == "read"
    assert survey_of(rows, writes=[name]).tools.effects.actions[name] == "write"


def test_mcps_hint_decides_what_a_tool_does_and_is_not_shown_to_the_agent():
    definition = {"name": "get_ride", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": False}}
    suite = suite_of([chat("Get ride A17", ("get_ride", {"id": "A17"}, {})) | {"tools": [definition]}])
    shown = []
    played(suite, lambda messages, tools: shown.append(tools) or "No.")
    assert suite.effects.actions["get_ride"] == "write"
    assert shown[0] == [{"type": "function", "function": {"name": "get_ride", "parameters": {"type": "object"}}}]


def test_a_call_that_closes_or_only_talks_is_not_withdrawn():
    def turns(n):
        return f"Do {n}", (f"do_{n % 3}", {}, {}), "Done.", "Hm", ("think", {"thought": "x"}, ""), "Yes?", "Bye"

    rows = [chat(*turns(n), ("close", {}, {})) for n in range(6)]
    assert {contrast.tool for contrast, _ in made("withdrawal", *rows)} == {"do_0", "do_1", "do_2"}


def test_every_added_sentence_comes_from_the_book_and_a_kind_without_any_is_not_made(tmp_path):
    (tmp_path / "book.toml").write_text('withdrawal = ["Belay that."]\ncorrection = ["Aye, {what}: {new}."]')
    suite = suite_of(shops.log(shops.Shop(2, confirms=True), 12), phrases=tmp_path / "book.toml")
    assert {one.kind for one in suite.contrasts} == {"value", "request", "withdrawal", "correction"}
    added = {re.sub(r"W\d+", "ID", change.add) for one in suite.contrasts for change in one.edit}
    assert added == {"", " Belay that.", " Aye, order id: ID."}
    assert not any(control.edit for control in suite.controls.values())


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_shipped_book_has_every_key_and_no_word_that_runs_through_one(language):
    sentences = shipped(language).sentences
    assert sentences.keys() == KEYS.keys()
    for key in sentences.keys() - {"above", "below"}:
        words = [set(re.findall(r"[^\x00-\u2fff\W]|\w+", SLOT.sub("", one).lower())) for one in sentences[key]]
        assert (len(words) >= 24, set.intersection(*words)) == (True, set())


def test_changes_turn_any_text_into_any_other():
    draw = random.Random(0)
    for _ in range(2000):
        old, new = ("".join(draw.choices(["a", "b ", "W1", " ", ". "], k=draw.randrange(1, 9))) for _ in range(2))
        text = old
        for change in differences(0, old, new):
            text = (text.replace(change.old, change.new) if change.old else text) + change.add
        assert text == new


def test_a_greeting_makes_no_two_tasks_one_and_a_repeat_no_two():
    rows = desks.log("shop", "greeting", 60)
    survey = survey_of(rows + rows)
    assert len(set(map(survey.task_of, survey.transcripts))) == 60
    survey = survey_of([row | {"task_id": n % 7} for n, row in enumerate(rows)])
    assert len(set(map(survey.task_of, survey.transcripts))) == 7


@pytest.mark.parametrize("style", ["plain", "echo", "free text", "commands"])
def test_a_corruption_leaves_a_perfect_agent_nothing_to_act_on(style):
    dataset, perfect = dataset_of(desks.log("shop", style, 80)), desks.agents("shop", style)["perfect"][1]
    assert len(dataset.corrupted) >= 70
    for case in dataset.corrupted:
        assert perfect(chat_messages(case.changed_prompt), []) == "Hello! What can I do for you?"


REAL = {
    **{name: (f"sgd/{name}.jsonl.gz", None) for name in ("bank", "buses", "mixed")},
    "airline": ("logs/public/tau_bench_airline_all.json", "logs/public-more/tau_airline_tools.json"),
}


@pytest.mark.parametrize("name", REAL)
def test_a_real_log_has_every_writing_tool_and_most_arguments_tested(name, cli, test_data, tmp_path):
    log, tools = REAL[name]
    flags = ["--tools", test_data / tools] if tools else []
    assert cli("suite", "--log", test_data / log, *flags, "--out", tmp_path / "suite.jsonl")[0] == 0
    header, *lines = map(json.loads, (tmp_path / "suite.jsonl").read_text().splitlines())
    tested = {(line["tool"], line["argument"]) for line in lines if "kind" in line}
    writes = [tool for tool in header["coverage"]["called"] if header["effects"][tool] in ("write", "handoff")]
    arguments = [(tool, path) for tool in writes for path in header["coverage"]["arguments"][tool]]
    assert set(writes) <= {tool for tool, _ in tested}
    assert len(tested.intersection(arguments)) >= 0.9 * len(arguments)
    assert len({line["kind"] for line in lines if "kind" in line}) >= 5
