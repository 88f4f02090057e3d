from tests.logs.writing import EGG, FORMAT, MUG, ROOM, chat, region, rollout_prompt, sharegpt, texts


def test_regions_of_a_one_message_prompt(read):
    prompt = rollout_prompt(EGG, [("A hall.\nA door.", "look"), ("A cat.", "wait")], "A shelf.\nAn egg.")
    (step,) = read({"prompt": prompt, "response": "<action>look</action>"})[0].steps
    assert region(step, "task") == EGG
    assert region(step, "observation") == "A shelf.\nAn egg."
    assert region(step, "actions") == "['look'\n 'go to shelf 1']"
    assert region(step, "style") == "Reason inside <think> </think> tags.Then act inside <action> </action> tags."
    assert step.prompt.turns == [1, 2]
    assert step.prompt.after_turn(1).text == prompt.replace(
        "[Observation 1: 'A hall.\nA door.', Action 1: 'look']\n", ""
    )
    assert step.prompt.after_turn(2).text == rollout_prompt(EGG, [], "A shelf.\nAn egg.").replace("step 1", "step 3")


def test_regions_of_a_conversation(read):
    preamble = f"Play.\nYou can use the following actions: \n\n- turn left \n\n- drop\n{FORMAT}\nGood luck."
    seen = 'A ball.\nAvailable actions: ["turn left", "drop"]'
    turns = sharegpt(preamble, "OK", "Your goal: find the ball\nA wall.", "Action: drop", seen, "Action: turn left")
    first, second = read({"conversations": turns})[0].steps
    assert region(first, "observation") == "Your goal: \nA wall."
    assert region(second, "observation") == "A ball."
    assert region(second, "actions") == '- turn left \n\n- drop["turn left", "drop"]'
    assert region(second, "style") == FORMAT


def test_a_react_prompt_drops_its_own_history_and_not_its_examples(read):
    head = f"Here is an example.\n{ROOM.format(MUG)}\n> look\nA mug.\n\nHere is the task.\n{ROOM.format(EGG)}\n"
    prompt = head + "> think: hm\nOK.\n> look\nA hall.\n> go to shelf 1\nAn egg.\n>"
    (step,) = read({"prompt": prompt, "completion": " take egg 1"})[0].steps
    assert step.response.action == "take egg 1"
    assert region(step, "observation") == "An egg.\n>"
    assert step.prompt.after_turn(step.prompt.turns[-1]).text == head + "> go to shelf 1\nAn egg.\n>"


def test_old_turns_go_in_pairs_and_messages_are_shared(read):
    talk = [text for n in range(1, 6) for text in (f"Action: act {n}", f"seen {n}")]
    steps = read({"messages": chat(ROOM.format(EGG), *talk, system="Rules.")})[0].steps
    last = steps[-1].prompt
    assert last.turns == [1, 2, 3]
    assert texts(last.after_turn(1)) == ["Rules.", ROOM.format(EGG), *talk[2:8]]
    assert texts(last.after_turn(3)) == ["Rules.", ROOM.format(EGG), "Action: act 4", "seen 4"]
    assert len({id(message) for step in steps for message in step.prompt.messages}) <= 2 * len(last.messages)
