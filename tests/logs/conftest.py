import json

import pytest

from heedful.logs import LogOptions, read_episodes


@pytest.fixture
def save(tmp_path):
    def save(*rows):
        path = tmp_path / "log.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return save


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def read(save, warnings):
    return lambda *rows, **options: list(read_episodes(save(*rows), LogOptions(**options), warnings.append))
