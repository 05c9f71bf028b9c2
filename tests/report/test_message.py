import textwrap

import pytest

from bot.model.report import ErrorMessage
from bot.report import mentions_error, parse_report
from tests.report.samples import ANOMALY_HINT, ERROR, HINT, PHRASE, error_line

NOTHING = (None, None, None, None)
RELU = ("ReluBackward0", (8, 64), 1, 0)


def values(body, title=""):
    error = parse_report(body, title).error
    return error.grad_fn, error.shape, error.version, error.expected_version


def test_every_detail():
    assert parse_report(ERROR).error == ErrorMessage(
        "float32", "cuda", (8, 64), "ReluBackward0", False, 0, 1, 0, "enable-anomaly"
    )


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        ("", NOTHING),
        (".\nMy driver is at 470, and the list [1, 2] is empty.", NOTHING),
        ("\n我的版本是3", NOTHING),
        ("\nx = torch.FloatTensor([1, 2])", NOTHING),
        (": [torch.cuda.FloatTensor [48]] is at version 7; expected version 6 instead.", (None, (48,), 7, 6)),
        (
            ": [torch.FloatTensor []], which is output 0 of Select, is at version 3; expected version 2",
            ("Select", (), 3, 2),
        ),
        (
            ": [torch.FloatTensor [3]], which is output 21 of BroadcastBackward, is at version 9001",
            ("BroadcastBackward", (3,), 9001, None),
        ),
        (
            ": [torch.FloatTensor [3]], which is output 0 of torch::autograd::CopySlices, is at version 4",
            ("torch::autograd::CopySlices", (3,), 4, None),
        ),
        (
            ": [torch.FloatTensor [3]], which is output 0 of struct torch::autograd::CopySlices, is at version 4",
            ("struct torch::autograd::CopySlices", (3,), 4, None),
        ),
        (
            ": [torch.FloatTensor [3]], which is output 0 of _SolveBackward What now?",
            ("_SolveBackward", (3,), None, None),
        ),
        (": [torch.FloatTensor [3]], which is output 0 of Relu", ("Relu", (3,), None, None)),
        (": [torch.FloatTensor [5, 2]] is at version 2;I looked everywhere", (None, (5, 2), 2, None)),
        (": [torch.FloatTensor [5, 2]],", (None, (5, 2), None, None)),
        (": [torch.FloatTensor [5, 2", NOTHING),
        (
            ":[torch.FloatTensor [6,7]], which is output 0 of TanhBackward 0, is at version5; expected version 4",
            ("TanhBackward0", (6, 7), 5, 4),
        ),
        (": [torch.FloatTensor 【2， 3】]", (None, (2, 3), None, None)),
        (": [torch.FloatTensor [N, 32]]", (None, (None, 32), None, None)),
        (r": \[torch.FloatTensor \[2, 3\]\] is at version 2", (None, (2, 3), 2, None)),
        (": [torch.FloatTensor [2]] is at version 2; expected version 1\n3 things I tried", (None, (2,), 2, 1)),
        (
            "\n```\n```\n[torch.FloatTensor [2, 5]] is at version 2; expected version 1 instead.\n```",
            (None, (2, 5), 2, 1),
        ),
        (": [torch.FloatTensor [9]] is at version 3; expected version 2 instead.错误", (None, (9,), 3, 2)),
    ],
)
def test_forms_of_the_error_line(tail, expected):
    assert values(f"it says:{PHRASE}{tail}") == expected


@pytest.mark.parametrize(
    ("name", "dtype", "device"),
    [
        ("torch.FloatTensor", "float32", "cpu"),
        ("torch.DoubleTensor", "float64", "cpu"),
        ("torch.cuda.HalfTensor", "float16", "cuda"),
        ("torch.cuda.LongTensor", "int64", "cuda"),
        ("torch.cuda.BoolTensor", "bool", "cuda"),
        ("CUDABFloat16Type", "bfloat16", "cuda"),
        ("CPUComplexFloatType", "complex64", "cpu"),
        ("MPSFloatType", "float32", "mps"),
        ("HPUBFloat16Type", "bfloat16", "hpu"),
    ],
)
def test_type_names(name, dtype, device):
    error = parse_report(f"{PHRASE}: [{name} [2]] is at version 3; expected version 2").error
    assert (error.dtype, error.device, error.unnamed) == (dtype, device, True)


def test_a_message_cut_after_the_shape_does_not_claim_that_there_is_no_node():
    assert not parse_report(f"{PHRASE}: [torch.FloatTensor [2]]").error.unnamed


@pytest.mark.parametrize(
    ("hint", "name"),
    [
        (HINT, "enable-anomaly"),
        (HINT.replace("True", "True, check_nan=False"), "enable-anomaly-check-nan"),
        (ANOMALY_HINT, "backtrace-above"),
        ("", None),
    ],
)
def test_hints(hint, name):
    assert parse_report(error_line(hint=hint)).error.hint == name


@pytest.mark.parametrize("markup", ["_{}_", '**"{}"**', "> {}", "[{}]", "‘{}’", "`{}`", "```{}\n```", "一直报{}错误"])
def test_markup_changes_nothing(markup):
    assert parse_report(markup.format(ERROR)).error == parse_report(ERROR).error


def test_a_hard_wrap_at_any_column_changes_nothing():
    line = error_line(shape="128, 4096").replace("version 1;", "version 712;").replace("version 0 ", "version 711 ")
    for width in range(20, 260):
        wrapped = "\n".join(line[start : start + width] for start in range(0, len(line), width))
        assert parse_report(wrapped).error == parse_report(line).error, width
        assert mentions_error(wrapped)
    assert values(textwrap.indent(textwrap.fill(ERROR, 40), "> ")) == RELU


def test_machine_translation():
    text = (
        "运行时错误：梯度计算所需的变量之一已被就地操作修改：[torch.cuda.FloatTensor [7， 12]]，"
        "这是 ExpBackward0 的输出 0，位于版本 4;预期版本 3 改为。"
    )
    assert values(text) == ("ExpBackward0", (7, 12), 4, 3)
    assert mentions_error(text)


def test_details_without_the_phrase():
    assert values(ERROR.partition("operation: ")[2]) == RELU


def test_title_and_body():
    assert values("see the title", ERROR) == RELU
    assert values(f"I get {PHRASE}", ERROR) == RELU
    assert values(ERROR, f"{PHRASE}: [torch.cuda.FloatTensor [8, 64]],") == RELU
    assert values(ERROR, error_line("TBackward")) == RELU
    assert values("![shot](a.png) the torch. cuda. LongTensor has size [1,20]", PHRASE) == (None, (1, 20), None, None)


def test_the_first_of_several():
    assert values(f"{ERROR}\n{error_line(shape='8, 63')}") == RELU
    assert values(f"I hit '{PHRASE}'. In full:\n{ERROR}") == RELU
    assert (
        values(f"RuntimeError: Trying to backward through the graph a second time\nwith retain_graph: {ERROR}") == RELU
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        "the critic loss gives an inplace error",
        "RuntimeError: cudnn RNN backward can only be called in training mode",
        "I think this use case is ambiguous and error-prone.",
        "Is the gradient computation right? The checkpoint has not the expected version.",
        f"Thanks!\nSubject: Re: [o/r] {ERROR} (#3)",
        f"<!-- if you see {PHRASE}, read the FAQ -->\nThe download fails.",
    ],
)
def test_other_text_is_not_this_error(text):
    assert not parse_report(text).detected
    assert not mentions_error(text)


@pytest.mark.parametrize(
    ("text", "solved"),
    [
        (f"At first I had `{PHRASE}`, fixed that; now it runs out of memory.", True),
        (f"{ERROR}\nI solved it by cloning. Now the loss is nan.", True),
        (f"{ERROR}\nHas anyone solved this? Now I also run out of memory.", False),
        (f"It ran out of memory, I fixed that, and now I get this error:\n{ERROR}", False),
        (f"I fixed that, now {ERROR}\nEarlier it ran out of memory.", False),
        (f"{ERROR}\nI fixed it by cloning, but now the same error is back.", False),
        (f"{ERROR}\nI fixed it by cloning; should the repository do so too?", False),
    ],
)
def test_an_error_quoted_as_past_is_not_reported(text, solved):
    report = parse_report(text)
    assert (report.already_solved, report.detected) == (solved, not solved)
