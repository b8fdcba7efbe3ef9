"""A program that reads a release's JSON keeps working, whatever the printed tables call things."""

import json

from tests.cli.json_keys import RECORDS, all_keys


def test_every_released_key_is_still_there(cli):
    records = list(RECORDS.glob("*.json"))
    keys = all_keys()
    assert records
    for record in records:
        for name, released in json.loads(record.read_text("utf-8")).items():
            assert set(released) <= set(keys[name]), name
