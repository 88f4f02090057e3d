"""A study shows what went wrong in its cells, and notices when a file that it names has changed."""

import json
import shutil
from pathlib import Path

import pytest
import tomli_w

from heedful.errors import HeedfulError, SimulatorError
from heedful.study import read_grid, run_study
from heedful.study.inputs import InputDigests
from tests.doors import Doors

TEMPLATE = "Your task is to: {task_description}\n{current_observation}"


class Unreliable(Doors):
    """Its first game always crashes, and nothing verifies its swaps."""

    def start(self, task_id):
        game = super().start(task_id)
        game.answer_key = lambda task: super(type(game), game).answer_key(task)
        if task_id == self.task_ids("id")[0]:
            game.step = self._crash
        return game

    def _crash(self, action):
        raise SimulatorError("A secret door jammed.")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("template.txt").write_text(TEMPLATE)


def study(model, env="tests.doors:Doors", **changes):
    values = {"models": [str(model)], "splits": ["id"], "envs": {env: {"template": "template.txt", "max_tokens": 24}}}
    values |= {"eval": {"episodes": 2}, "methods": {"given": {"algorithm": "none"}}} | changes
    Path("study.toml").write_text(tomli_w.dumps(values))
    return read_grid("study.toml")


def test_failed_episodes_warnings_and_unverified_swaps_show_in_every_format(cli, door_guesser):
    study(door_guesser, f"{__name__}:Unreliable", eval={"episodes": 99}, probe=[{"probes": "swap", "limit": 3}])
    status, output, _ = cli("study", "study.toml", "--out", "out")
    tasks = len(Doors().task_ids("id"))
    assert status == 0
    for text in (output, *(Path("out", name).read_text() for name in ("report.html", "results.md", "results.tex"))):
        for expected in ("Failed, id", f"1 of {tasks}", "Unverified", "3 of 3", f"has only {tasks} tasks"):
            assert expected in text
    assert "Unverified,swap_unverified,1.0,3" in Path("out/tables.csv").read_text()
    assert "secret" not in next(Path("out/records").iterdir()).read_text()


def test_a_warning_about_each_cells_own_file_is_given_once():
    studies = Path(__file__).parents[2] / "studies"
    result = run_study(read_grid(studies / "repair.toml"), "out", studies / "records/repair", ["desk-1-*_plain_*"])
    [caveat] = [caveat for caveat in result.caveats if "no tool schemas" in caveat]
    assert caveat.startswith("episodes.jsonl (first of 192 cases)")
    assert caveat.endswith("other cells)")


def test_a_record_does_not_say_where_its_cell_was_kept(door_guesser, tmp_path):
    desk = {"desk": {"env_option": {"schemas": "false"}}}
    grid = study(door_guesser, envs=desk, collect={"episodes": 1}, methods={"plain": {"epochs": 1}}, splits=[])
    run_study(grid, tmp_path / "private", "records")
    [record] = Path("records").iterdir()
    assert '"episodes.jsonl' in record.read_text()
    assert "private" not in record.read_text()


def test_a_changed_template_is_refused_also_for_a_record_without_digests(door_guesser):
    grid = study(door_guesser)
    first = run_study(grid, "out")
    [record] = Path("out/records").iterdir()
    header, rest = record.read_text().split("\n", 1)
    released = json.loads(header)
    released["notes"] = {key: released["notes"][key] for key in ("skipped", "packages")}
    for text in (header, json.dumps(released)):
        record.write_text(f"{text}\n{rest}")
        Path("template.txt").write_text(f"Hurry. {TEMPLATE}")
        with pytest.raises(HeedfulError, match=r"before a change to what these name: eval-id\.template"):
            run_study(grid, "out")
        Path("template.txt").write_text(TEMPLATE)
        again = run_study(grid, "out")
        assert again.tables[0].lines == first.tables[0].lines
        assert any("no digest of its model," in caveat for caveat in again.caveats) == (text != header)


def test_an_unfinished_cell_may_mend_only_a_file_that_it_has_not_used(door_guesser):
    Path("chat.jinja").write_text("{% if %}")
    methods = {"plain": {"epochs": 1, "chat_template": "chat.jinja"}}
    grid = study(door_guesser, "alfworld", collect={"episodes": 1}, methods=methods, splits=[])
    with pytest.raises(HeedfulError, match="No cell could be finished"):
        run_study(grid, "out")
    shutil.copy(door_guesser / "chat_template.jinja", "chat.jinja")
    Path("template.txt").write_text(f"Hurry. {TEMPLATE}")
    with pytest.raises(HeedfulError, match=r"What collect\.template names has changed"):
        run_study(grid, "out")
    Path("template.txt").write_text(TEMPLATE)
    assert not run_study(grid, "out").failed


@pytest.mark.parametrize(
    ("path", "keys"),
    [
        ("model/pytorch_model.bin", {"model", "start.model", "reference_from.model"}),
        ("games/a/game.json", {"collect.data", "sft.data"}),
        ("rules.txt", {"collect.env_option.rules", "sft.env_option.rules"}),
        ("words.jsonl", {"start.sft.paraphrases", "reference_from.sft.paraphrases"}),
        ("games/.lock", set()),
        ("games/out/report.html", set()),
        ("train/notes.txt", set()),
    ],
)
def test_each_named_file_or_folder_has_a_digest(path, keys):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("one")
    methods = {"first": {"paraphrases": "words.jsonl"}, "second": {"start": "first", "reference_from": "first"}}
    envs = {"alfworld": {"data": "games", "env_option": {"rules": "rules.txt"}, "split": "train"}}
    _, cell = study("model", envs=envs, methods=methods, splits=[]).cells
    before = InputDigests([Path("games/out")]).of(cell)
    Path(path).write_text("two")
    now = InputDigests([Path("games/out")]).of(cell)
    changed = {key for key in now if now[key] != before[key]}
    assert keys <= changed
    assert bool(changed) == bool(keys)
