"""What reporters say about themselves: what they tried, what they changed, and whether it is over."""

from __future__ import annotations

from bot.report.message import Message
from bot.report.patterns import Pattern

_SENTENCE = Pattern(r"(?:[^.!?。\n]|\.(?=\w))++[.!?。]?")
_ATTEMPT = Pattern(
    r"(?i)\b(?:tr(?:ied|ying)|(?:add|chang|replac|turn|switch|enabl|us|remov|downgrad|clon)(?:ed|ing)|set|setting"
    r"|put|made|with|when|after|still|adds|gives|shows)\b|n[o']t (?:help|work)|no (?:luck|effect|difference)"
    r"|试|加|改|换|设置|还是"
)
_HYPOTHETICAL = Pattern(
    r"(?i)\b(?:should|could|can|do|must) (?:i|we|you)\b|(?:n[o']t|never) (?:tr[yi]|want)"
    r"|\bcan(?:not|'t| not) (?:use|down)|\bmaybe\b|\bplease try\b|是否|要不要"
)
_REMEDIES = {
    "anomaly-mode": Pattern(r"(?i)anomaly|异常检测", ("anomaly", "异常检测")),
    "downgrade": Pattern(
        r"(?i)downgrad|(?:older|lower|earlier) (?:version|(?:py)?torch)|降[低级到]|低版本",
        ("downgrad", "older", "lower", "earlier", "降", "低版本"),
    ),
    "inplace-false": Pattern(r"(?i)in-?_?place\b.{0,40}false|remov.{0,30}inplace ?= ?true", ("false", "remov")),
    "retain-graph": Pattern(r"(?i)retain.graph", ("retain",)),
    "clone": Pattern(r"(?i)(?<!git )\bclon(?:e|ing)\b(?! (?:the|this|your) (?:repo|code|project))", ("clon",)),
}
_PART = r"(?:model|net|module|layer|block|loss|head|backbone|code|loop|script|project|architecture|function|env)"
_EDITS = ("modif", "add", "append", "insert", "replac", "swap", "chang", "rewr", "wrot", "implement", "integrat")
_EDIT = f"(?:{'|'.join(_EDITS)})"
_OWN_CHANGES = (
    Pattern(
        rf"(?i)\bmy (?:own|custom|modified|new) (?:(?!data)[\w-]+ ){{0,2}}{_PART}",
        ("my own", "my custom", "my modified", "my new"),
    ),
    Pattern(r"(?i)\bin(?:to)? my (?:model|net(?:work)?|project)\b", ("in my ", "into my ")),
    Pattern(
        r"(?i)\b(?:(?:i|we)(?:'ve| have| just| also| only| am|'m)*|after) "
        rf"{_EDIT}\w* (?:[^\s.]+ ){{0,6}}?\w*{_PART}",
        tuple(" " + edit for edit in _EDITS),
    ),
    Pattern(
        r"自己的(?:模型|网络|项目|代码)|我(?:把|将).{1,40}(?:换成|替换|改成|加到|加入)"
        r"|我.{0,4}(?:修改|添加|加入|改)了.{0,12}(?:模|网络|损失|代码|层)",
        ("我", "自己"),
    ),
)
_NOT_A_CHANGE = Pattern(
    r"(?i)in-?place|anomaly|retain.graph|clone|\+=|\bpath|batch.?size|data ?(?:set|load)|\bnothing\b"
    r"|\bno (?:code|chang)|config|\bprint|number of|路径|数据"
)
_SOLVED = Pattern(
    r"(?i)(?<!(?:n't|\b(?:not|never|be|to|you|anyone|how|if|thought))\b[\w ]{0,12})"
    r"\b(?:(?:fixed|solved|resolved|got (?:past|around|rid of)|worked around) (?:that|it|this|by|the)\b"
    r"|(?:which|that) (?:i|we)(?: have|'ve)? (?:already )?(?:fixed|solved)"
    r"|(?:is|was) (?:now |already )?(?:fixed|solved|resolved))"
    r"|(?<![没未何么]有?)(?:已经?解决|解决了|解决后)",
    ("fixed", "solved", "got past", "got around", "got rid", "worked around", "解决"),
)
_NEW_QUESTION = Pattern(
    r"(?i)\bnow\b.{0,60}(?:error|memory|oom|nan\b|fail|crash)"
    r"|\b(?:another|a new|a different) (?:error|problem|question|issue)"
    r"|out of memory|(?:现在|又|新的).{0,20}(?:报错|问题|错误|显存)"
)
_BACK_AGAIN = Pattern(r"(?i)\b(?:same|this) error|\bagain\b|\bstill\b|(?:comes|came|is) back|还是|仍然")
_SCREENSHOT = Pattern(
    r"(?i)!\[[^\]\n]{0,200}+\]\(|<img\b|\[(?:screenshot|image|图片)\]"
    r"|user-images\.githubusercontent|user-attachments/assets",
    ("![", "<img", "[screenshot", "[image", "[图片", "user-"),
)


def _sentences(prose: str) -> list[str]:
    return [match[0][:600] for match in _SENTENCE.all(prose)]


def tried_remedies(prose: str) -> frozenset[str]:
    named = {name: pattern for name, pattern in _REMEDIES.items() if pattern.search(prose)}
    return frozenset(
        name
        for sentence in (_sentences(prose) if named else ())
        for name, pattern in named.items()
        if pattern.search(sentence) and _ATTEMPT.search(sentence) and not _HYPOTHETICAL.search(sentence)
    )


def has_own_changes(prose: str) -> bool:
    """Edits made only to get rid of the error, or to point at other data, do not count."""
    for match in (match for pattern in _OWN_CHANGES for match in pattern.all(prose)[:20]):
        rest = prose[match.end() : match.end() + 40].partition("\n")[0].partition(". ")[0].partition(",")[0]
        if not _NOT_A_CHANGE.search(match[0] + rest):
            return True
    return False


def is_already_solved(text: str, messages: list[Message]) -> bool:
    """Silence loses a real report, so it takes both a word that the error is over and a new question after it."""
    last = messages[-1]
    start = max(0, last.start - 60)
    solved = _SOLVED.search(text[start : last.end + 200])
    if solved is None:
        return False
    rest = text[max(start + solved.end(), last.start) :][:1500]
    about_another = any(mark in text[start + solved.end() : last.start] for mark in (",", ".", ";", " and ", " but "))
    return bool(_NEW_QUESTION.search(rest)) and not _BACK_AGAIN.search(rest) and not about_another


def has_screenshot(text: str) -> bool:
    return _SCREENSHOT.search(text) is not None
