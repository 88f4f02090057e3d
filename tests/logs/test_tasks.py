import pytest

from heedful.errors import HeedfulError
from heedful.records import Region
from tests.logs.writing import EGG, FORMAT, MUG, PEN, ROOM, actions, chat, rollout_prompt, sharegpt, texts

NEW = "wash the cat."
PAINT = "Your task is to make green paint. When you are done, focus on the green paint."
SHOES = "i need red shoes, and price lower than 40.00 dollars"


@pytest.mark.parametrize(
    ("opening", "task"),
    [
        (ROOM.format(EGG) + "\nAVAILABLE ACTIONS: look,go to shelf 1", EGG),
        ("Here is your task. " + ROOM.format(EGG).replace("\n", "\r\n") + "\r\n", EGG),
        (f"Your task is to: {EGG} Your current observation is: a shelf.", EGG),
        (PAINT + "\nThis room is called the hallway.", PAINT),
        (f"Task Description:\n{PAINT}", PAINT),
        (f"Your current task is: {PAINT}\nYour current observation is: a hall", PAINT),
        (f"WebShop [SEP] Instruction: [SEP] {SHOES} [SEP] Search", SHOES),
        (f"'WebShop' [SEP] 'Instruction:' [SEP] '{SHOES}' [SEP] 'Search'", SHOES),
        (f"WebShop\nInstruction:  \n{SHOES}\n[Search]", SHOES),
        ("Your goal: go to the red ball\nThere is a red ball 1.", "go to the red ball"),
        ("Crafting commands:\ncraft 4 stick using 2 planks\n\nGoal: craft stick.", "craft stick."),
        ("Now, my problem is:\n\nCount the files.\nSkip hidden ones.", "Count the files.\nSkip hidden ones."),
        ("### Instruction:\nBe brief.\n**Task:** réserve un café\nYou see a phone.", "réserve un café"),
        ("Rules.\n<task>\nsort the list\n</task>", "sort the list"),
    ],
)
def test_the_task_is_found_after_a_preamble_and_alone_is_replaced(read, opening, task):
    preamble = "Your task is to play a game. " + FORMAT
    (episode,) = read({"conversations": sharegpt(preamble, "OK. I'll follow your rules.", opening, "Action: look")})
    assert episode.task.text == task
    (step,) = episode.steps
    assert texts(step.prompt.with_task(NEW)) == [preamble, "OK. I'll follow your rules.", opening.replace(task, NEW)]


def test_every_page_and_restatement_changes(read):
    def talk(task):
        page = f"Instruction: [SEP] {task} [SEP] "
        return [f"WebShop [SEP] {page}Search", f"Task: {task}\nAction: search[shoes]", page + "Next >"]

    (episode,) = read({"messages": chat("Shop.", "Ok.", *talk(SHOES), "Action: click[Next >]")})
    assert actions(episode) == ["search[shoes]", "click[Next >]"]
    assert texts(episode.steps[1].prompt.with_task("a hat")) == ["Shop.", "Ok.", *talk("a hat")]


@pytest.mark.parametrize("example_task", [MUG, EGG])
def test_examples_inside_the_first_message_keep_their_tasks(read, example_task):
    example = f"Here is an example.\n{ROOM.format(example_task)}\nThought: I must {example_task}\nAction: look\n"
    opening = example + "Now, it's your turn and here is the task.\n" + ROOM
    (episode,) = read({"messages": chat(opening.format(EGG), "Action: go to shelf 1")})
    assert episode.task.text == EGG
    assert texts(episode.steps[0].prompt.with_task(NEW)) == [opening.format(NEW)]


def test_examples_as_unflagged_turns_are_not_steps(read, warnings):
    before = [
        "Rules.",
        "OK",
        ROOM.format(MUG),
        "Action: look",
        "Nothing.",
        "Action: wait",
        ROOM.format(PEN),
        "Action: go",
    ]
    (episode,) = read({"messages": chat(*before, ROOM.format(EGG), "Action: open", "Open.", "Action: take")})
    assert (episode.task.text, actions(episode)) == (EGG, ["open", "take"])
    assert texts(episode.steps[0].prompt.with_task(NEW)) == [*before, ROOM.format(NEW)]
    assert len(warnings) == 1
    assert "first of 3 cases" in warnings[0]


def test_a_flagged_example_of_the_same_task_stays(read):
    before = [ROOM.format(EGG), "Action: look", "Nothing.", "Action: wait"]
    (episode,) = read({"conversations": sharegpt(*before, ROOM.format(EGG), "Action: go", untrained=2)})
    assert texts(episode.steps[0].prompt.with_task(NEW)) == [*before, ROOM.format(NEW)]


def test_a_second_trained_task_is_reported(read, warnings):
    turns = sharegpt(ROOM.format(EGG), "Action: look", ROOM.format(MUG), "Action: go", untrained=0)
    (episode,) = read({"conversations": turns})
    assert (episode.task.text, len(episode.steps)) == (EGG, 2)
    assert "another task" in warnings[0]


def test_the_copy_in_a_one_message_history_changes(read):
    def prompt(task):
        return rollout_prompt(task, [(ROOM.format(task), "look"), ("Nothing.", "wait")])

    (episode,) = read({"prompt": prompt(EGG), "response": "<action>look</action>"})
    assert texts(episode.steps[0].prompt.with_task(NEW)) == [prompt(NEW)]


def test_a_copy_in_the_system_message_changes(read):
    (episode,) = read({"messages": chat(ROOM.format(EGG), "Action: look", system=f"Today you {EGG} Be quick.")})
    assert texts(episode.steps[0].prompt.with_task(NEW)) == [f"Today you {NEW} Be quick.", ROOM.format(NEW)]


def test_actions_and_longer_words_are_no_copies(read):
    opening = "Task: {}\nAvailable actions: open the door, wait"
    rest = ["Action: open the door", "You open the doorway."]
    (episode,) = read({"messages": chat(opening.format("open the door"), *rest, "Action: wait")})
    assert texts(episode.steps[1].prompt.with_task("sing")) == [opening.format("sing"), *rest]


def test_a_short_task_is_not_replaced_inside_sentences(read):
    (episode,) = read({"messages": chat("help", "I can help you.", "Do help me.", "Yes.", system="You help people.")})
    assert texts(episode.steps[1].prompt.with_task("go")) == [
        "You help people.",
        "go",
        "I can help you.",
        "Do help me.",
    ]


@pytest.mark.parametrize("system", ["Your task is to help customers.", "Goal: be kind.", "Your task is to: be kind."])
def test_without_a_marker_the_first_user_message_is_assumed_aloud(read, warnings, system):
    requests = ["Cancel my order, please.", "Where is my parcel?"]
    episodes = read(
        *({"messages": chat(text, "Action: ask", "Here.", "Action: end", system=system)} for text in requests)
    )
    assert [episode.task.text for episode in episodes] == requests
    (warning,) = warnings
    assert "log.jsonl, line 1" in warning
    assert "first user message" in warning
    assert "--task-pattern" in warning


@pytest.mark.parametrize("wording", ["Task: {}", "You are a robot. Your task is to {}"])
def test_a_system_line_that_varies_is_the_task(read, wording):
    rows = [{"messages": chat(f"Room {task}"[:7], "Action: go", system=wording.format(task))} for task in (EGG, MUG)]
    assert [episode.task.text for episode in read(*rows)] == [EGG, MUG]


def test_a_task_field_is_used_where_the_prompt_holds_it(read):
    row = {"task": "water the fern", "messages": chat("A hall. Please water the fern today.", "Action: go")}
    assert texts(read(row)[0].steps[0].prompt.with_task("sing")) == ["A hall. Please sing today."]


@pytest.mark.parametrize(
    "flags",
    [
        {"task_pattern": r"^JOB=(.*);"},
        {"task_pattern": r"(JOB)=(?P<task>.*);"},
        {"task_pattern": r"(?<=JOB=)[^;]*"},
        {"task_field": "meta.jobs.0"},
    ],
)
def test_flags_settle_the_rest(read, warnings, flags):
    opening = "Example:\nJOB=feed the dog;\nYours:\nJOB={};"
    row = {"meta": '{"jobs": ["water the fern"]}', "messages": chat(opening.format("water the fern"), "Action: go")}
    (episode,) = read(row, **flags)
    assert texts(episode.steps[0].prompt.with_task("sing")) == [opening.format("sing")]
    assert episode.steps[0].prompt.region(Region.TASK) == [episode.task.text]
    assert not warnings


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"task_pattern": "("}, "--task-pattern .* not a regular expression"),
        ({"task_pattern": "Quest: (.*)"}, "line 1: --task-pattern .* matches no"),
        ({"task_field": "gaol"}, "line 1: .*'gaol', which --task-field names.*'goal'"),
        ({"task_field": "goal"}, "line 1: the task 'fly home' is not in the prompt.*--task-field"),
    ],
)
def test_a_flag_that_finds_nothing_is_an_error(read, flags, message):
    with pytest.raises(HeedfulError, match=message):
        read({"goal": "fly home", "messages": chat(ROOM.format(EGG), "Action: go")}, **flags)


def test_a_task_that_the_preamble_also_has_as_its_example(read):
    preamble = f"An example:\n{ROOM.format(EGG)}\nAction: look"
    opening = "Here is your task. " + ROOM
    episodes = read(*({"messages": chat(preamble, "OK", opening.format(task), "Action: go")} for task in (EGG, MUG)))
    for episode in episodes:
        assert texts(episode.steps[0].prompt.with_task(NEW)) == [preamble, "OK", opening.format(NEW)]


def test_an_episode_with_no_user_text_is_skipped_aloud(read, warnings):
    assert len(read({"messages": chat(None, "Action: go")}, {"messages": chat(ROOM.format(EGG), "Action: go")})) == 1
    assert "line 1: an episode with no task" in warnings[0]
