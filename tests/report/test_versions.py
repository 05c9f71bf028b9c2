import pytest

from bot.report import parse_report
from tests.report.samples import ERROR


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("PyTorch version: 1.7.1\nIs debug build: False", "1.7.1"),
        ("- PyTorch version (GPU?): 2.0.1 (True)", "2.0.1"),
        ("- PyTorch Version (e.g., 1.0): 1.9.0", "1.9.0"),
        ("### PyTorch version\n\n2.4.0\n\n### Python version\n\n3.11", "2.4.0"),
        ("| torch | 2.3.1 |", "2.3.1"),
        ("PyTorch : 1.8.2", "1.8.2"),
        ("numpy 1.9.2\ntorch        1.9.0+cu111\ntorchvision  0.10.0+cu111", "1.9.0"),
        ("[conda] pytorch   1.10.2   py3.7_cuda10.2_0   pytorch\n[conda] pytorch-mutex  1.0  cuda", "1.10.2"),
        ("torch==2.13.0+cpu", "2.13.0"),
        ("torch0.4.1", "0.4.1"),
        ("It ran on PyTorch 1.6, but since moving to PyTorch 1.11 I see:", "1.11"),
        ("This used to run on torch 1.4. After upgrading to torch 1.9:", "1.9"),
        ("We trained with pytorch 1.6 before; on 2.1 we hit this", "2.1"),
        ("It trained on torch 1.4, now on torch 1.13:", "1.13"),
        ("The code ran on torch 1.8 and raised this", "1.8"),
        ("I have torch-1.12.1.", "1.12.1"),
        (">>> torch.__version__\n'1.13.1+cu117'", "1.13.1"),
        ("pytorch (2.2.0+cu121 here)", "2.2.0"),
        ("我的pytorch版本是1.7.0，", "1.7.0"),
        ("我用的是1.11版本的pytorch", "1.11"),
        ("Torch 1.4.0.dev20191101", "1.4.0"),
        ("pyotrch version is 1.7.1+cu101", "1.7.1"),
        ("torch 1.71", "1.7.1"),
        ("cuda 11.1and pytorch 1.9,and", "1.9"),
        ("pytorch-1.12.0-py3.9_cuda11.3_cudnn8.2.0", "1.12.0"),
        ("Python-3.9.7 torch-1.12.0 CPU", "1.12.0"),
        ("[ ] torch version 2.0.1+cu117 installed.", "2.0.1"),
        ("pytorch-lightning=1.8.6 and pytorch=1.12.0", "1.12.0"),
        ("pytorch=1.12.0 and pytorch-lightning=1.8.6", "1.12.0"),
        ("snntorch version:0.4, torch_xla version: 1.9, efficientnet-pytorch 0.4.0", None),
        ("mmdet version is 2.5.0, and the pytorch version is 1.7.0", "1.7.0"),
        ("In torch I trained with 0.1 as the rate", None),
        ("python vision is 3.9.2,and torch 1.12.0,cuda 11.6", "1.12.0"),
        ("It is fine with Pytorch 1.7; with Pytorch 1.12 I get this", "1.12"),
        ("on torch-1.12.0 it fails, though it worked on torch-1.7.0", "1.12.0"),
        ("It works on torch 1.7 and 1.8 but fails on 1.10.", "1.10"),
        ("With torch 1.4, everything is fine. With torch 1.6, it is not.", "1.6"),
        ("torch 1.9 doesn't work", "1.9"),
        ("I use torch 1.10, the forward pass works but backward fails", "1.10"),
        ("I upgraded PyTorch from 1.7.0 to 1.12", "1.12"),
        ("after a new pytorch (1.3.0 -> 1.13.0)", "1.13.0"),
        ("I downgraded torch from 1.12 to 1.8 and it works", "1.12"),
        ("Should I downgrade to torch 1.4?", None),
        ("the code wants torch 1.2.0, but with torch 1.9.1 I get", "1.9.1"),
        ("I cannot use Torch 1.4.0, so (Torch 1.13.0)", "1.13.0"),
        ("用torch1.3.0+torchvision0.4.1可以运行", None),
        ("I tried torch 1.9.0 and 1.10.0, same error", "1.10.0"),
        (r"C:\envs\PyTorch1.8\lib and /envs/torch1.9/lib, /envs/pyg2.1/", None),
        ("(torch1.8) user@box:~$ python a.py", None),
        ("/opt/conda/conda-bld/pytorch_1600000000000/work", None),
        ("UserWarning: In PyTorch 1.1.0 and later, you should call them in the opposite order", None),
        ("This requires a torch version >= 1.5 and < 2.0 but detected 2.2", "2.2"),
        ("torch 1.4 works\ntorch 1.7 fails", "1.7"),
        ("torch1.3.0可以运行", None),
        ("I am working with pytorch 1.8.0 on Windows", "1.8.0"),
        ("With pytorch 1.6 the first epoch runs but the second does not", "1.6"),
        ("", None),
    ],
)
def test_the_version_that_fails(text, expected):
    assert parse_report(f"{text}\n\n{ERROR}").torch == expected


def test_the_title_counts_after_the_body():
    assert parse_report(ERROR, "python 3.8 cuda 11.3 torch 1.12 error").torch == "1.12"
    assert parse_report(f"torch 1.12.1\n{ERROR}", "torch 1.12 error").torch == "1.12.1"
    assert parse_report(f"torch==1.13.0\n{ERROR}", "torch 1.6 code on my machine").torch == "1.13.0"
