import pytest

from bot.source import SourceTree
from bot.source.configs import load_config

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


def load(text, path="c.yaml"):
    return load_config(SourceTree.from_files({path: text.encode()}), path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lr: 1e-3\nname: '1e-3'\nn: 2\nok: yes\nx: ~", {"lr": 0.001, "name": "1e-3", "n": 2, "ok": True, "x": None}),
        ("day: 2020-13-45\nn: !!int x", {"day": "2020-13-45", "n": "x"}),
        ("a: !include b.yaml\nb: !!python/tuple [1, 2]", {"a": "b.yaml", "b": [1, 2]}),
        ("a: !!python/object/apply:builtins.len [[1]]", {"a": [[1]]}),
        ("a: 1\nb: 1\n---\nb: 2\n---\n", {"a": 1, "b": 2}),
        ("a: &a {x: 1, y: 1}\nb: {y: 2, <<: *a}", {"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}),
        ("\ufeff- 1\r\n- 2\r\n", [1, 2]),
    ],
)
def test_yaml(text, expected):
    assert load(text) == expected


@pytest.mark.parametrize("text", ["", "a: [", "a: &a [*a]", "[" * 100_000, BOMB, "a: \0"], ids=range(6))
def test_unusable_yaml_is_none(text):
    assert load(text) is None


def test_json():
    assert load('{"lr": 1e-3}', "c.json") == {"lr": 0.001}
    assert load('{\n\t"url": "a//b", // why\n\t"n": [1,],\n}', "c.json") == {"url": "a//b", "n": [1]}
    assert load("[" * 100_000, "c.json") is None
    assert load("oops", "c.json") is None
    assert load_config(SourceTree.from_files({}), "missing.json") is None
