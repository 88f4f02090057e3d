import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful.errors import HeedfulError
from heedful.prompts import Template, allow_inquiry, read_template
from heedful.prompts.regions import INQUIRY_OFFER
from heedful.records import Message, Prompt, Region, Span

TEMPLATE = Template(
    "Goal: {task_description}\n{step_count} done, {history_length} shown:{action_history}\n"
    'Step {current_step}: {current_observation}\nAnswer in <action> tags, not as {"json": 1}.'
)


def render(task, observation="Here.", past=()):
    return TEMPLATE.render(task, {"current_observation": observation}, past, 30)


def test_the_history_pairs_each_action_with_what_was_seen_before_it():
    assert render("Eat.", "Full.", [("A", "a"), ("B", "b"), ("C", "c")]).text == (
        "Goal: Eat.\n3 done, 2 shown:\n[Observation 2: 'B', Action 2: 'b']\n[Observation 3: 'C', Action 3: 'c']\n"
        'Step 4: Full.\nAnswer in <action> tags, not as {"json": 1}.'
    )


@given(st.text(min_size=1))
def test_a_swap_gives_the_prompt_that_the_other_task_would_have_had(other):
    def prompt(task):
        return render(task, f"Remember: {task}", [(f"Your task is to: {task}", "look")])

    assert prompt("heat some egg.").with_task(other).text == prompt(other).text


def test_a_swap_adds_no_second_full_stop_and_none_in_mid_sentence():
    closed = Template("Do this: {task_description}.").render("eat", {}, [], 30)
    assert closed.with_task("Drink.").text == "Do this: Drink."
    spans = (Span("eat.", Region.TASK), Span(" I will "), Span("eat", Region.TASK), Span(" now"))
    assert Prompt((Message("user", spans),)).with_task("drink.").text == "drink. I will drink now"


def test_a_task_inside_a_longer_word_or_a_slot_inside_a_task_is_left_alone():
    assert render("eat", "heat, then eat").with_task("X").region(Region.OBSERVATION) == ["heat, then "]
    assert "Goal: {step_count}\n" in render("{step_count}").text


def test_the_offer_to_ask_follows_the_task_and_ends_the_prompt():
    prompt = render("Eat.")
    lines = allow_inquiry(prompt).text.split("\n")
    assert lines[1] == lines[-1] == INQUIRY_OFFER
    assert [line for line in lines if line != INQUIRY_OFFER] == prompt.text.split("\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_template_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes("Tâche: {task_description}\r\n{current_observation}\r\n".encode(encoding))
    (tmp_path / "A.TOML").write_bytes('text = "Tâche: {task_description}"\r\nhistory = 5\r\n'.encode(encoding))
    assert read_template(tmp_path / "a.txt") == Template("Tâche: {task_description}\n{current_observation}")
    assert read_template(tmp_path / "A.TOML") == Template("Tâche: {task_description}", history=5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('text = "{task_description}"\nhistroy = 1', "Did you mean 'history'"),
        ('text = "{task_description}"\nhistory = "many"', "key 'history'"),
        ('text = "Do it."', "no {task_description} slot"),
        ("text = ", "not valid TOML"),
        ("", "key 'text'"),
    ],
)
def test_a_faulty_template_file_is_named(tmp_path, content, message):
    (tmp_path / "bad.toml").write_text(content)
    with pytest.raises(HeedfulError, match=f"bad.toml.*{message}"):
        read_template(tmp_path / "bad.toml")


def test_a_mistyped_slot_is_refused():
    with pytest.raises(HeedfulError, match="Did you mean 'current_observation'"):
        Template("{curent_observation}").render("Eat.", {"current_observation": ""}, [], 30)
