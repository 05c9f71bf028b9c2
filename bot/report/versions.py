"""Picks the torch version that fails from all the versions that a report names."""

from __future__ import annotations

from dataclasses import dataclass

from bot.report.patterns import Match, Pattern

_MOST_NUMBERS = 400
_REACH = 200  # characters of context on each side of a number

_NUMBER = Pattern(r"(?<![\d.])([012])\.(\d{1,3}+)(?:\.(\d{1,2}+))?(?![\d%]|\.\d|e-\d)")
_NAME = r"(?<![a-z]|[a-z][-_])(?:py ?t[or]{2}ch|pyotrch|pytoch|pytorh|torch)"
_NAMED = Pattern(
    rf"(?ri){_NAME}(?<filler>(?:[\s:=(\[*`'\"|@,_.#-]|ver[sion]{{0,4}}|vision(?= is)|v|is|was|of|from|to|i|am|use[ds]?"
    r"|using|now|also|gpu|cpu|\([^()\n]{1,25}\)|的|版本号?|是|为|用|从){0,60})\Z"
)
_PROMPT = Pattern(r"\) (?:PS )?\S*[$#>@]")  # an environment's name, as in "(torch1.8) ann@box:~$"
_NAME_FOLLOWS = Pattern(rf"(?i)(?:\+cu\d+)? ?(?:version of |版本的?|的){_NAME}")
_LINKED = Pattern(
    r"(?ri)(?:(?:\b(?:to|on|with|in|under|and|or|but|is|use|using|have|detected|found|from|tried|of)|[到至是用和或、→/]|->)"
    r"[ (`]*(?:version |v)?|\d, ?)\Z"
)
_SUBJECT = Pattern(
    rf"(?ri)(?<torch>{_NAME}(?![a-z]|[-_.][a-z]))|python|cud[an]|torch[a-z_-]|lightning|numpy|mm[a-z]{{2}}|transformers"
    r"|\b(?!the|my|this|a |torch|pytorch)[a-z]++ version|\blr\b|loss|rate|weight|\n\n"
)
_CLAUSE_END = Pattern(r"(?i)[;!?。\n]|\.(?!\w)|(?<soft>,|\band\b)|\b(?:but|while|whereas|so|however)\b|但|而|所以")
_FAILS = Pattern(
    r"(?i)(?<!no |without |not |n't |any |没有?|不会?)(?:error|fail|报错|出错)(?!.{0,9}(?:gone|disappear|went away))"
    r"|\b(?:since|after) (?:mov|upgrad|updat|switch|migrat)\w*"
    r"|\b(?:i|we) (?:now )?(?:get|got|see|saw|hit|run into|ran into)\b"
    r"|break|broke|crash|raise|(?:n't|not|no longer) (?:work|run|help)|\bstill\b|不行|无法运行"
)
_WORKS = Pattern(
    r"(?i)\b(?:work(?:s|ed)?|(?<!am |'m |we are |when |while )working)\b"
    r"|\b(?:it|code|everything) runs\b"
    r"|\b(?:fine|ok|okay|solve[sd]|fixe[sd]|success\w*|gone|disappear\w*|went away)\b"
    r"|\b(?:no|without(?: any)?) (?:such )?(?:error|problem|issue)|(?:n't|not) (?:occur|happen|appear|fail|raise)"
    r"|可以(?:运行|跑)|正常|没有?问题|不会?报错|没有?报错|解决了|跑通"
)
_IN_THE_PAST = Pattern(r"(?i)\b(?:ran|trained|used to|before|previously|earlier)\b")
_NOT_THEIRS = Pattern(
    r"(?i)(?:can ?not|can't|unable to|n't|not) (?:\w+ )?(?:use|install|support|downgrade)"
    r"|rules? out|\brequires?\b|\bwants\b"
    r"|\basks for|\bsays|\b(?:written|tested|developed|built) (?:for|on|with|in)"
    r"|\byou (?:use|used|are)|\byour (?:py)?torch"
    r"|downgrad\w+ (?:\w+ )?to|should i|不能用|不支持|要求|降[低级]?到"
)
_BOILERPLATE = Pattern(r"(?i)warning|deprecat|will be removed|\be\.g\.[, ]*\Z")
_OPEN_RANGE = Pattern(r"(?i)\+(?!\w)| (?:and|or) (?:later|newer|higher|above|earlier|older|lower|below)|及?以[上下]")
_MOVED_ON = Pattern(r"(?i)(?:\+\w+)?\W{0,3}(?:to\b|-*>|→|升级?到|换成)")
_CHAINED = Pattern(r"(?i)(?:\+\w+)? ?(?:,|/|and|or|、|和|或) ?(?:(?:py)?torch ?)?\Z")


@dataclass
class _Mention:
    version: str
    start: int
    end: int
    score: int = 0  # 3 said to fail, 2 listed, 1 failure nearby, -2 left behind
    works: bool = False


_EXCLUDED = -5


def failing_version(*texts: str) -> str | None:
    """Of equally likely versions, the one in the earliest text wins."""
    mentions = [mention for text in texts for mention in _mentions(text)]
    working = {mention.version for mention in mentions if mention.works}
    likely = [each for each in mentions if each.score > _EXCLUDED and (each.version not in working or each.score >= 3)]
    if not likely:
        return None
    best = max(likely, key=lambda mention: mention.score).version
    return next((mention.version for mention in likely if mention.version.startswith(best + ".")), best)


def _mentions(text: str) -> list[_Mention]:
    lowered = text.lower()
    if not any(name in lowered for name in ("torch", "otrch", "troch", "pytoch", "pytorh")):
        return []
    # A training log is full of numbers, and only those near the name can be its version.
    numbers = [
        number
        for number in _NUMBER.all(text)
        if _release(number) and any(part in _around(text, number) for part in ("orch", "pyt", "pyo"))
    ]
    mentions = [
        _Mention(str(_release(number)), *number.span())
        for number in numbers[-_MOST_NUMBERS:]
        if _is_torch(text, number)
    ]
    for index, mention in enumerate(mentions):
        following = mentions[index + 1].start if index + 1 < len(mentions) else None
        _judge(text, mention, following)
        previous = mentions[index - 1]
        if index and mention.score == 0 and _CHAINED.match(text[previous.end : mention.start][:40]):
            mention.score, mention.works = previous.score, previous.works
    return mentions


def _around(text: str, number: Match[str]) -> str:
    return text[max(0, number.start() - _REACH) : number.end() + 30].lower()


def _release(number: Match[str]) -> str | None:
    """None if torch never had such a release."""
    major, minor, patch = number.groups()
    last_minor = {"0": 4, "1": 13, "2": 30}[major]
    if patch is None and major == "1" and int(minor) > last_minor and minor[-1] in "01":
        minor, patch = minor[:-1], minor[-1]  # 1.81 for 1.8.1
    if int(minor) > last_minor or (major, minor) == ("0", "0") or (len(minor) > 1 and minor[0] == "0"):
        return None
    return ".".join(part for part in (major, minor, patch) if part is not None)


def _is_torch(text: str, number: Match[str]) -> bool:
    before, after = text[max(0, number.start() - _REACH) : number.start()], text[number.end() : number.end() + 40]
    if named := _NAMED.search(before):
        filler, word = named["filler"].lower(), before[: named.start()].rpartition(" ")[2]
        in_path = word.endswith(("/", "\\")) or (after.startswith(("\\", "/lib", "/bin")) and "envs" in word)
        in_prompt = word.endswith("(") and not filler and _PROMPT.match(after)
        if in_prompt or (in_path and not word.endswith(("-packages/", "-packages\\"))):
            return False
        return "\n" not in filler or "ver" in filler or "版本" in filler or ":" in filler
    if ("of" in after or "的" in after or "版" in after) and _NAME_FOLLOWS.match(after):
        return True
    if number[1] == "0" and number[3] is None:  # far more often a rate than a release
        return False
    subject = _SUBJECT.search(before) if _LINKED.search(before) else None
    return bool(subject and subject["torch"])


def _judge(text: str, mention: _Mention, following: int | None) -> None:
    before = text[max(0, mention.start - _REACH) : mention.start]
    after = text[mention.end : mention.end + _REACH]
    line_start, line_end = before.rpartition("\n")[2], after.partition("\n")[0]
    if _is_listed(line_start, line_end):
        mention.score = 2
        return
    if _BOILERPLATE.search(line_start[-120:]) or _OPEN_RANGE.match(after):
        mention.score = _EXCLUDED
        return
    starts, ends = _CLAUSE_END.all(before), _CLAUSE_END.all(after)
    lead = before[starts[-1].end() if starts else 0 :]
    clause = lead + mention.version + after[: ends[0].start() if ends else None]
    if _MOVED_ON.match(after) and following is not None and following - mention.end < 30:
        mention.score = -2
    elif _FAILS.search(clause):
        mention.score = 3
    elif _WORKS.search(clause):
        mention.score, mention.works = _EXCLUDED, True
    elif _FAILS.search(rest := _rest_of_sentence(after, ends, None if following is None else following - mention.end)):
        mention.score = _EXCLUDED if _NOT_THEIRS.search(lead) and "downgrad" not in lead.lower() else 1
    elif _NOT_THEIRS.search(lead) or (ends and ends[0]["soft"] and _WORKS.search(rest)):
        mention.score = _EXCLUDED
    elif _IN_THE_PAST.search(clause):
        mention.score = -2


def _is_listed(line_start: str, line_end: str) -> bool:
    """The line is part of an environment listing, or a program's word on the version that it found."""
    label = line_start.lower().strip(" -*|#`")
    if label.startswith(("[pip", "[conda]")) or label.endswith(("detected", "found")):
        return True
    if not label.startswith(("torch", "pytorch")) or len(label.split()) > 5:
        return False
    return not line_end.strip() or (len(line_end.split()) <= 2 and not _WORKS.search(label + line_end))


def _rest_of_sentence(after: str, ends: list[Match[str]], following: int | None) -> str:
    """The clauses after the version's own, up to the one that names the next version."""
    stop = ends[0].start() if ends else 0
    for end in [*ends, None]:
        position = len(after) if end is None else end.start()
        if following is not None and position > following:
            break
        stop = position
        if end is not None and end[0] in ".;!?。\n":
            break
    return after[ends[0].start() if ends else 0 : stop]
