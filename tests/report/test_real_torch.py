"""The installed torch and Python print the text, so the parser is held to more than our own samples."""

import io
import traceback

import pytest
from rich.console import Console
from rich.traceback import Traceback

from bot.report import parse_report

torch = pytest.importorskip("torch")


def overwrite_output(x):
    y = x.exp()
    y += 1
    y.sum().backward()


def failure(dtype=torch.float32):
    with pytest.raises(RuntimeError) as caught:
        overwrite_output(torch.ones(2, 3, dtype=dtype, requires_grad=True))
    return caught


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_message(dtype):
    error = parse_report(str(failure(getattr(torch, dtype)).value)).error
    assert (error.dtype, error.device, error.shape, error.version, error.expected_version) == (
        dtype,
        "cpu",
        (2, 3),
        1,
        0,
    )
    assert error.grad_fn.startswith("Exp")
    assert error.hint.startswith("enable-anomaly")


def test_anomaly_mode():
    with pytest.warns(UserWarning) as warned, torch.autograd.detect_anomaly():
        caught = failure()
    report = parse_report(f"{warned[-1].message}\n" + "".join(traceback.format_exception(caught.value)))
    assert report.anomaly_node.startswith("Exp")
    assert report.forward_frames[-1].code == "y = x.exp()"
    assert [frame.line for frame in report.backward_frames] == [each.lineno for each in traceback.extract_tb(caught.tb)]


@pytest.mark.parametrize("width", range(50, 130, 7))
def test_richs_box_in_colour(width):
    caught = failure()
    console = Console(file=io.StringIO(), width=width, force_terminal=True)
    console.print(Traceback.from_exception(caught.type, caught.value, caught.tb, width=width))
    report = parse_report(console.file.getvalue())
    assert report.error == parse_report(str(caught.value)).error
    assert [(frame.path, frame.line, frame.function) for frame in report.backward_frames] == [
        (each.filename, each.lineno, each.name) for each in traceback.extract_tb(caught.tb)
    ]
