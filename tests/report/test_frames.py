import pytest

from bot.model.report import Frame
from bot.report import parse_report
from tests.report.samples import ANOMALY_HINT, ERROR, FRAMES, LOG, error_line, places

PLAIN = parse_report(LOG).backward_frames
FORWARD = """  File "/p/train.py", line 30, in <module>
    main()
  File "/p/net.py", line 12, in forward
    y = torch.exp(x)
"""
HEADER = "Error detected in ExpBackward0. Traceback of forward call that caused the error:\n"
TRIGGERED = " (Triggered internally at ../torch/csrc/autograd/python_anomaly_mode.cpp:102.)\n"
RICH = """╭───────── Traceback (most recent call last) ─────────╮
│ /p/run.py:9 in <module>                              │
│                                                      │
│    8 x = 1                                           │
│ ❱  9 main()                                          │
│                                                      │
│ /p/mod                                               │
│ els/a.py:30 in                                       │
│ step                                                 │
│                                                      │
│   29 │   loss = f(x)                                 │
│ ❱ 30 │   loss.backward()                             │
│ ╭──── locals ────╮                                   │
│ │ x = 'b.py:1 in y' │                                │
│ ╰────────────────╯                                   │
╰──────────────────────────────────────────────────────╯"""


def each_line(prefix, text=LOG):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def test_plain_traceback():
    assert PLAIN[:2] == (
        Frame("/p/train.py", 30, "<module>", "main()"),
        Frame("/p/train.py", 21, "main", "loss.backward()"),
    )
    assert len(PLAIN) == 3


@pytest.mark.parametrize(
    "text",
    [
        each_line("[rank0]: "),
        each_line("(Worker pid=42) "),
        each_line("\x1b[36m(Worker pid=42)\x1b[0m "),
        each_line("> "),
        each_line("&gt; ").replace('"', "&quot;").replace("<", "&lt;").replace("  ", "&nbsp; "),
        each_line("2024-01-02T03:04:05.678Z "),
        LOG.replace("\n", "<br>"),
        LOG.replace("\n", "\n\n"),
        LOG.replace("\n", "        "),
        LOG.replace("\n", " ").replace("<module>", ""),
        LOG.replace("<module>", "").replace("__init__", "**init**").replace("  ", ""),
        LOG.replace("File", "**File").replace("in main", "in main**"),
        LOG.replace('File "', "File “").replace('", line', "”, line"),
        LOG.replace("backward()\n", "backward()\n    ^^^^^^^^^^^^^^^\n"),
        LOG.replace("/p/train.py", "/p/tra\nin.py"),
        LOG.replace("/", "\\"),
        "  0%|  | 0/50 [00:00<?" + LOG,
        ERROR + "\n" + FRAMES,
        'Traceback (most recent call last):\n  File "/p/x.py", line 2, in f\n    g()\nKeyError: 3\n\nThen:\n' + LOG,
        LOG + 'Traceback (most recent call last):\n  File "/env/launch.py", line 2, in f\nChildFailedError: x\n',
        "".join(f"[rank1]: {line}\n[rank0]: {line.replace('30', '31')}\n" for line in LOG.splitlines()),
    ],
)
def test_the_same_frames_however_pasted(text):
    assert parse_report(text).backward_frames == PLAIN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "<ipython-input-4-ab12> in <module>()\n      2 a = 1\n----> 3 fit()\n\n"
            "~/p/net.py in fit(self, x)\n     40 b = 2\n---> 41 loss.backward()",
            [("<cell>", 3, "<module>"), ("~/p/net.py", 41, "fit")],
        ),
        ("/tmp/ipykernel_77/123.py in <module>\n----> 6 fit()", [("<cell>", 6, "<module>")]),
        ("Input In [3], in <cell line: 1>()\n----> 4 fit()", [("<cell>", 4, "<module>")]),
        (
            "Cell In[9], line 2\n----> 2 fit()\n\nFile ~/My Work/m.py:88, in Net.fit(self, n)\n---> 88 loss.backward()",
            [("<cell>", 2, "<module>"), ("~/My Work/m.py", 88, "fit")],
        ),
        (
            "3 frames\n[/content/m.py](https://localhost:8080/#) in step(x)\n---> 20 f()",
            [("/content/m.py", 20, "step")],
        ),
        ("File /p/m.py:52, in f()\n-> [52](https://vscode-remote+x.net/p/m.py:52) g()", [("/p/m.py", 52, "f")]),
        ('  File "/tmp/ipykernel_1/2.py", line 4, in fit', [("<cell>", 4, "fit")]),
        ("> /p/pkg/a.py(14)backward()", [("/p/pkg/a.py", 14, "backward")]),
        ("tests/test_a.py:14: in test_fit\n    loss.backward()", [("tests/test_a.py", 14, "test_fit")]),
        (RICH, [("/p/run.py", 9, "<module>"), ("/p/models/a.py", 30, "step")]),
        ('/p/a.py", line 5, in f', [("/p/a.py", 5, "f")]),
        ('File "/home/***/实验.py", line 5, in 训练', [("/home/***/实验.py", 5, "训练")]),
        ("文件“train.py”，第 7 行，在 main", [("train.py", 7, "main")]),
        ('File "C:\\env\\torch_tensor.py", line 5, in backward', [("C:/env/torch/_tensor.py", 5, "backward")]),
        (
            'File "b.py", line 2, in backward\nFile "a.py", line 1, in <module>',
            [("a.py", 1, "<module>"), ("b.py", 2, "backward")],
        ),
    ],
)
def test_frame_forms(text, expected):
    assert places(parse_report(f"{text}\n{ERROR}").backward_frames) == expected


def test_source_lines_of_notebooks_and_boxes():
    assert parse_report(f"{RICH}\n{ERROR}").backward_frames[-1].code == "loss.backward()"
    assert parse_report(f"Cell In[1], line 2\n      1 a\n----> 2 fit(a)\n{ERROR}").backward_frames[0].code == "fit(a)"


def test_prose_under_a_frame_is_not_its_source_line():
    assert parse_report(f'{ERROR}\nFile "a.py", line 5, in f\nWhat can I do?').backward_frames[0].code is None


def test_ranks_interleaved_within_a_line():
    report = parse_report('RuntimeError  File "t.py", line 9, in main\n' + ERROR.removeprefix("RuntimeError"))
    assert places(report.backward_frames) == [("t.py", 9, "main")]


@pytest.mark.parametrize(
    ("text", "node"),
    [
        (
            "[W python_anomaly_mode.cpp:104] Warning: " + HEADER + FORWARD + " (function _print_stack)\n" + LOG,
            "ExpBackward0",
        ),
        ("/env/torch/autograd/graph.py:824: UserWarning: " + HEADER + FORWARD + TRIGGERED + LOG, "ExpBackward0"),
        (FORWARD + TRIGGERED + LOG, None),
        (FORWARD + LOG, None),
        (FORWARD + LOG.partition("\n")[2], None),
        (FRAMES + error_line(hint=ANOMALY_HINT) + "/env/graph.py:8: UserWarning: " + HEADER + FORWARD, "ExpBackward0"),
        (
            HEADER
            + FORWARD
            + "Previous calculation was induced by X. Traceback of forward call that induced it:\n"
            + '  File "o.py", line 1, in f\n'
            + TRIGGERED
            + LOG,
            "ExpBackward0",
        ),
    ],
)
def test_anomaly_tracebacks(text, node):
    report = parse_report(text)
    assert places(report.forward_frames) == [("/p/train.py", 30, "<module>"), ("/p/net.py", 12, "forward")]
    assert report.backward_frames == PLAIN
    assert (report.anomaly_node, report.error.grad_fn) == (node, "ReluBackward0")
    assert "anomaly-mode" in report.tried


@pytest.mark.parametrize("header", [HEADER, "Error detected in ExpBackward0. No forward pass information available.\n"])
def test_anomaly_header_without_frames(header):
    report = parse_report(header + LOG)
    assert (report.forward_frames, report.backward_frames, report.anomaly_node) == ((), PLAIN, "ExpBackward0")
