"""What the prose names: files, lines, command lines, and words that may be a model's name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from bot.model.report import Frame
from bot.report.patterns import Pattern

_MOST_ITEMS = 50
_MOST_ARGUMENTS = 200

_FILE = Pattern(r"(?<![\w./\\~-])[\w./\\~-]{1,300}\.(?:py|ipynb|ya?ml|json|sh|cfg|toml|gin)\b(?!\.\w)")
_URL = Pattern(r"https?://[^\s<>()\[\]\"'`]++", ("http",))
_PERMALINK = Pattern(r"/blob/[^/]++/([^#?]+\.\w++)(?:\?[^#]*+)?(?:#L(\d{1,7}))?")
_LINE_AFTER = Pattern(
    r"(?i)[`'\"*]{0,2}(?::|#L|[, (]{1,3}(?:(?:at|on|in) )?(?:lines? ?|L)|[ 的中文件里]{0,5}第?(?=\d+ ?行))(\d{1,7})"
)
_LINE_BEFORE = Pattern(
    r"(?i)\bline (\d{1,7}),? (?:of|in) (?:the )?(?:file )?[`'\"*]{0,2}([\w/\\-][\w./\\-]{0,200}(?<!\.))", ("line ",)
)
_LIBRARY = ("site-packages/", "dist-packages/", "/lib/python")

_SCRIPT = Pattern(
    r"(?<![\w./\\~:-])[\w./\\~:-]{1,300}\.(?:py|sh)\b(?![.:/\w])|(?<= -m )(?!torch\.dist)(?<module>[A-Za-z_][\w.]*+)",
    (".py", ".sh", " -m "),
)
_LAUNCHER = Pattern(
    r"(?:\b(?:python[\d.]*(?:\.exe)?|torchrun|deepspeed|accelerate launch|%run|bash|sh|sbatch)|%run)"
    r"(?: +(?:-\S++(?: +[^\s-]\S*)??))* +[\"']?\Z"
)
_ARGUMENT = Pattern(r""" ++(?:(?:[!#$%*-:=?-~]|\B\(|(?<==\S*)[()])(?<!`)|(?<=[ =])(?:"[^"\n]*+"|'[^'\n]*+'))++""")
_PROSE_WORDS = {
    *("and", "or", "but", "then", "i", "it", "to", "the", "with", "in", "on", "for", "is", "as", "when", "which"),
    *("this", "give", "gives", "fail", "fails", "failed", "raises", "ends", "stops", "crashes", "throws", "works"),
}
_AFTER_A_SWITCH = {"flag", "option", "argument", "enabled", "set", "was", "at", "so", "if", "because"}
_WORD = Pattern(r"[a-z\d]++(?:[-_][a-z\d]++)*+")
_SETTING = Pattern(
    r"""(?<![\w-])(?<name>[A-Za-z_]\w{2,40}+) ?= ?"""
    r"""(?:['"](?<text>[\w-]{1,40}+)['"]|(?<word>True|False|\d{1,6}+(?:\.\d{1,6}+)?)(?![\w.]\w))""",
    ("=",),
)
_SET_TO = Pattern(
    r"""(?:\b(?:set|setting|chang(?:ed|ing)) (?:the )?`?(?<name>\w{3,40}+)`?(?: [a-z]++)??(?: from \S++)? to"""
    r"""|`(?<name>\w{3,40}+)`[^.,\n]{0,40}? set to) [`'"]{0,2}(?<value>[\w-]{1,40}+(?:\.\d{1,6})?)""",
    (" set to ", "set ", "setting ", "changed ", "changing "),
)
_FLAG = Pattern(r"(?<![\w-])--(?<name>[A-Za-z][\w-]{1,40}+)(?:[= ](?!-)(?<value>[\w-]{1,40}+(?:\.\d{1,6})?))?", ("--",))
_YAML_LINE = Pattern(r"""( *+)([A-Za-z_]\w{0,40}+):(?: ++['"]?([\w.-]{1,60}+)['"]?| ++[^\s#].*)? *+(?:#.*)?$""")
_REMEDIES = {"inplace", "retain_graph", "broadcast_buffers"}  # what people try afterwards, not what they ran
_CODE_SPAN = Pattern(r"(?<!`)`([^`\n]{3,200}+)`", ("`",))
_PACKAGE_LINE = Pattern(r"^\[(?:pip3?|conda)\].*", ("[pip", "[conda"))


def named_files(prose: str) -> tuple[tuple[str, ...], tuple[Frame, ...]]:
    """The files, and those of them that come with a line number."""
    files: list[str] = []
    places: list[Frame] = []
    for url in _URL.all(prose)[: 10 * _MOST_ITEMS]:
        if link := _PERMALINK.search(url[0].rstrip(".,")):
            files.append(link[1])
            places += [Frame(link[1], int(link[2]))] if link[2] else []
    prose = _URL.sub(" ", prose)
    for match in _FILE.all(prose)[: 10 * _MOST_ITEMS]:
        path, after = _posix(match[0]), prose[match.end() : match.end() + 40]
        if not any(part in path for part in _LIBRARY) and "Warning" not in after:
            files.append(path)
            if any(map(str.isdigit, after)) and (line := _LINE_AFTER.match(after)):
                places.append(Frame(path, int(line[1])))
    for match in _LINE_BEFORE.all(prose)[:_MOST_ITEMS]:
        if match[2].lower() not in _PROSE_WORDS | {"code", "your", "my", "that", "function"}:
            places.append(Frame(_posix(match[2]) + ("" if "." in match[2] else ".py"), int(match[1])))
    return tuple(dict.fromkeys(files))[:_MOST_ITEMS], tuple(dict.fromkeys(places))[:_MOST_ITEMS]


def _posix(path: str) -> str:
    return path.replace("\\", "/").removeprefix("./")


def command_lines(prose: str) -> tuple[tuple[str, ...], ...]:
    """Each from the script's name on; `python -m a.b` counts as the script a/b.py."""
    commands: list[tuple[str, ...]] = []
    text = prose.replace("\t", " ").replace("\\ \n", " ").replace("\\\n", " ")
    done = 0
    for script in _SCRIPT.all(text)[: 10 * _MOST_ITEMS]:
        if script.start() < done:
            continue
        before = text[max(0, script.start() - 300) : script.start()].rpartition("\n")[2]
        after = text[script.end() : script.end() + 4000].partition("\n")[0].removeprefix('"' * before.endswith('"'))
        launched = script[0].startswith("./") and script[0].endswith(".sh")
        launched = launched or (
            any(part in before for part in ("python", "run", "sh ", "launch", "speed", "batch"))
            and bool(_LAUNCHER.search(before))
        )
        if launched or (after.lstrip(" ").startswith("--") and not script["module"]):
            arguments, length = _arguments(after)
            commands.append(
                (script[0].replace(".", "/") + ".py" if script["module"] else _posix(script[0]), *arguments)
            )
            done = script.end() + length
    return tuple(dict.fromkeys(commands))[:_MOST_ITEMS]


def _arguments(text: str) -> tuple[list[str], int]:
    """The arguments that `text` starts with, up to where the sentence seems to go on, and their length."""
    arguments: list[str] = []
    length = 0
    delimited = text.count("`") % 2 == 1 or "```" in text
    while len(arguments) < _MOST_ARGUMENTS and text[length:].strip() and (token := _ARGUMENT.match(text[length:])):
        raw = token[0].strip()
        word = raw.rstrip(".,:?!*") or raw
        rest = text[length + token.end() :]
        if word in ("|", "#", "2") and (word != "2" or rest.startswith(">")):
            break
        if not delimited and not _is_argument(word, arguments, rest):
            break
        arguments.append(word.replace('"', "").replace("'", ""))
        length += token.end()
        if word != raw and not delimited and not rest.lstrip().startswith("-"):
            break
    return arguments, length


def _is_argument(word: str, earlier: list[str], rest: str) -> bool:
    if word.lower() in _PROSE_WORDS:
        return rest.lstrip().startswith("--")
    if not word.isalpha() or not earlier:
        return not word.isalpha() or not rest.strip() or rest.lstrip().startswith("-")
    key = earlier[-1]  # a flag, or a yacs key such as MODEL.NAME
    return (key.startswith("-") and "=" not in key) or key.isupper() or rest.lstrip().startswith("-")


def _typed(word: str) -> object:
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    whole, point, fraction = word.partition(".")
    if whole.isdecimal() and (fraction.isdecimal() or not point):
        return float(word) if point else int(word)
    return word


def _pasted_yaml(text: str) -> Iterator[tuple[str, object]]:
    """The scalars of fenced YAML. One in a section is named `section.key`."""
    for block in text.split("```")[1::2]:
        lines = [line for line in block.split("\n")[1:_MOST_ARGUMENTS] if line.strip()[:1] not in ("", "#", "-")]
        if not lines or 2 * sum(":" in line for line in lines) <= len(lines):
            continue
        matches = [match for line in lines if (match := _YAML_LINE.match(line[:200]))]
        sections: list[tuple[int, str]] = []
        for match in matches if 4 * len(matches) > 3 * len(lines) else ():
            depth, key, value = len(match[1]), match[2], match[3]
            sections = [section for section in sections if section[0] < depth]
            if value:
                yield f"{sections[-1][1]}.{key}" if sections else key, _typed(value)
            sections.append((depth, key))


def stated_settings(prose: str, text: str, commands: Iterable[Sequence[str]]) -> tuple[tuple[str, object], ...]:
    """Options given as `name=3`, "set name to 3", a `--flag` outside a command, or YAML. The last value counts."""
    settings = dict(_pasted_yaml(text))
    in_commands = {word.partition("=")[0] for command in commands for word in command}
    for match in _FLAG.all(prose)[:_MOST_ITEMS]:
        if f"--{match['name']}" not in in_commands:
            is_switch = (match["value"] or "and").lower() in _PROSE_WORDS | _AFTER_A_SWITCH
            settings[match["name"].replace("-", "_")] = is_switch or _typed(match["value"])
    settings |= {match["name"]: _typed(match["value"]) for match in _SET_TO.all(prose)[:_MOST_ITEMS]}
    for match in _SETTING.all(prose)[:_MOST_ITEMS]:
        settings[match["name"]] = match["text"] or _typed(match["word"])
    return tuple((name, value) for name, value in settings.items() if name not in _REMEDIES)


def code_spans(prose: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(match[1].strip() for match in _CODE_SPAN.all(prose)))[:_MOST_ITEMS]


def words_in(prose: str) -> frozenset[str]:
    """A compound counts whole, in parts and joined: "ResNet-50" gives resnet-50, resnet and resnet50."""
    words: set[str] = set()
    for compound in {match[0] for match in _WORD.all(_URL.sub(" ", _PACKAGE_LINE.sub("", prose)).lower())}:
        parts = compound.replace("-", "_").split("_")
        words.update((compound, "_".join(parts), "".join(parts), *parts))
    return frozenset(word for word in words if 1 < len(word) <= 80 and not word.isdigit())
