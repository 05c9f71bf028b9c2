import ast

import pytest

from bot.model.report import Frame
from bot.report import parse_report
from tests.report.samples import LOG, PHRASE


def read(text):
    return parse_report(f"{text}\n\n{LOG}")


def test_the_log_itself_is_no_mention():
    report = read("")
    assert (report.files, report.commands, report.code, report.tried, report.words) == ((), (), (), set(), set())


def test_files_and_places():
    report = read(
        "运行demo.ipynb with `configs\\big.yaml`. It stops at line 60 of util, called from run.py line 7, see "
        "https://github.com/o/r/blob/1a2b/pkg/m.py#L30-L32.\n/env/site-packages/k/a.py:3: UserWarning: old"
    )
    assert set(report.files) == {"demo.ipynb", "configs/big.yaml", "run.py", "pkg/m.py"}
    assert set(report.places) == {Frame("util.py", 60), Frame("run.py", 7), Frame("pkg/m.py", 30)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("`python3 -u train.py --model gat --lr=0.1`", "train.py --model gat --lr=0.1"),
        ("CUDA_VISIBLE_DEVICES=0 python ./tools/a.py cfg/x.py \\\n   --amp", "tools/a.py cfg/x.py --amp"),
        ("torchrun --nproc_per_node 2 main.py --arch vit and it crashes", "main.py --arch vit"),
        ("python -m torch.distributed.launch --nproc_per_node=2 a.py -c b.yml", "a.py -c b.yml"),
        ("python -m pkg.train model=gan trainer.devices=2", "pkg/train.py model=gan trainer.devices=2"),
        ("I ran bash scripts/go.sh 4, then waited.", "scripts/go.sh 4"),
        ("./go.sh", "go.sh"),
        ("Running main.py --residual gives this", "main.py --residual"),
        ("python train.py fails for me", "train.py"),
        ("运行python a.py --net unet报错", "a.py --net unet"),
        ('with "python a.py --set "two" --x 1" it fails', "a.py --set two --x 1"),
        ("!python a.py MODEL.NAME swin > log.txt 2>&1", "a.py MODEL.NAME swin"),
        ("D:\\env\\python.exe D:\\p\\a.py --sizes 1 2", "D:/p/a.py --sizes 1 2"),
        ("accelerate launch --mixed_precision fp16 a.py --steps 3.", "a.py --steps 3"),
    ],
)
def test_commands(text, expected):
    assert read(text).commands == (tuple(expected.split()),)


def test_a_file_in_prose_is_no_command():
    assert read("I use python and the bug is in net.py somewhere").commands == ()


def test_words():
    words = parse_report(f"我用ResNet-50和`python a.py --head deep_lab`\n{LOG}", "Swin fails").words
    assert {"resnet", "resnet50", "deep_lab", "deeplab", "swin"} <= words


SNIPPET = """class Net(nn.Module):
    def forward(self, x):
        # the skip connection
        y = self.conv(x,
                      x)
        y += x
        return y

loss = Net()(data).sum()
loss.backward()
"""


@pytest.mark.parametrize(
    "form", ["My code:\n```python\n{}```\nAny idea?", "My code:\n{}Any idea (please)?", "```{}```", "~~~\n{}~~~\n"]
)
def test_pasted_code(form):
    assert read(form.format(SNIPPET)).code == (SNIPPET,)


def test_lost_indentation_is_restored():
    (code,) = read("\n".join(line.strip() for line in SNIPPET.splitlines())).code
    assert ast.dump(ast.parse(code)) == ast.dump(ast.parse(SNIPPET))


def test_code_in_the_same_fence_as_the_log():
    assert parse_report(f"```\n{SNIPPET}{LOG}```").code == (SNIPPET,)


@pytest.mark.parametrize(
    "text",
    [
        "```bash\nx=$(pwd)\n```",
        "```\nNamespace(lr=0.1, model='a')\n```",
        "lr = 0.1\nepochs = 3",
        "if you can, help me:\nthanks (a lot)",
    ],
)
def test_other_text_is_not_code(text):
    assert read(text).code == ()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I changed every inplace=True to inplace=False.", {"inplace-false"}),
        ("I tried retain_graph=True and .clone(), no luck.", {"retain-graph", "clone"}),
        ("Downgrading torch did not help.", {"downgrade"}),
        ("I added torch.autograd.set_detect_anomaly(True).", {"anomaly-mode"}),
        ("我试过把inplace改成False", {"inplace-false"}),
        ("Should I try downgrading? I have not tried retain_graph.", set()),
        ("After git clone I used the default config.", set()),
    ],
)
def test_remedies_tried(text, expected):
    assert read(text).tried == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I use this block in my own network.", True),
        ("I replaced the backbone with a transformer.", True),
        ("I've added an attention layer.", True),
        ("我把激活函数换成了别的", True),
        ("I train on my own dataset with your code.", False),
        ("I changed the data path in the code.", False),
        ("I changed the code to inplace=False.", False),
        ("I changed the model to resnet50 in the config.", False),
        ("I added a print to the code.", False),
        ("It appears when adding the loss terms.", False),
        ("I did not modify the code.", False),
    ],
)
def test_own_changes(text, expected):
    assert read(text).own_changes is expected


def test_screenshots():
    assert parse_report("![image](a.png)").has_screenshot
    assert parse_report('<img width="500" src="a.png">').has_screenshot
    assert not read("").has_screenshot


def test_prose_on_the_line_of_the_error_is_read():
    assert parse_report(f"I get `{PHRASE}` from python a.py --x").commands == (("a.py", "--x"),)
