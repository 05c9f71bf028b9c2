"""What a bug report says, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from bot.model.kinds import Error, Wording
from bot.model.packages import Package
from bot.model.versions import Version

PASTED = "<report>"  # the path under which code from the report is read


@dataclass(frozen=True)
class Post:
    author: str
    body: str


@dataclass(frozen=True)
class Frame:
    path: str  # as printed, with forward slashes; "<cell>" for a notebook cell
    line: int
    function: str | None = None
    code: str | None = None  # the source line printed under the frame, stripped


@dataclass(frozen=True)
class ErrorMessage:
    """The details of torch's message. None means that the report does not say."""

    dtype: str | None = None  # "float32", "float16", "int64", "bool", ...
    device: str | None = None  # "cpu", "cuda", "mps", ...
    shape: tuple[int | None, ...] | None = None  # None inside: a dimension written as a symbol
    grad_fn: str | None = None  # as printed
    unnamed: bool = False  # "is at version" follows the shape directly, so the tensor has no grad_fn
    output_index: int | None = None
    version: int | None = None
    expected_version: int | None = None
    hint: str | None = None  # "enable-anomaly", "enable-anomaly-check-nan" or "backtrace-above"
    kind: Error = Error.OVERWRITTEN_SAVE  # for any other, the fields above are empty
    wordings: frozenset[Wording] = frozenset()
    releases: tuple[Version, ...] = ()  # some that word it so, likeliest first; empty if current ones do


class Mark(StrEnum):
    """What a traced line did, by the block's verb."""

    COMPUTED = "computed"  # the freed part of the graph
    CARRIED = "carried"  # made the tensor that takes it to a later pass from the same place
    SHARED = "shared"  # made the tensor that two passes from different places share
    FREED = "freed"
    JOINED = "joined"  # took that tensor into the new graph
    MADE = "made"  # the leaf, the view, or the inference tensor
    CHANGED = "changed"
    USED = "used"  # raised the error, though it writes nothing


@dataclass(frozen=True)
class TracedSites:
    """A pasted block from `inplace-doctor trace`. Anyone can write one, so it is a claim and no proof."""

    saved: tuple[Frame, ...]  # the stack at the save, outermost first
    writes: tuple[tuple[Frame, ...], ...]  # one stack for each write
    package: Package | None = None  # the installed one that the first write is in
    is_step: bool = False  # the first write is an optimizer's
    error: Error = Error.OVERWRITTEN_SAVE  # any other has marks, in place of the save and the writes
    marks: tuple[tuple[Mark, tuple[Frame, ...]], ...] = ()


@dataclass(frozen=True)
class Report:
    error: ErrorMessage | None = None  # None: none of the errors is in the text
    torch: str | None = None  # the version that fails, without a local tag
    backward_frames: tuple[Frame, ...] = ()  # the failing call's, outermost first, library frames included
    forward_frames: tuple[Frame, ...] = ()  # anomaly mode's traceback of the op that saved the tensor
    anomaly_node: str | None = None  # the node in anomaly mode's header
    files: tuple[str, ...] = ()  # scripts, notebooks and configs named outside tracebacks
    commands: tuple[tuple[str, ...], ...] = ()  # command lines, from the script's name on
    words: frozenset[str] = frozenset()  # lower-cased words of the prose and commands, to match model names
    settings: tuple[tuple[str, object], ...] = ()  # options that the prose gives as name=value
    code: tuple[str, ...] = ()  # pasted Python, one string a block
    tried: frozenset[str] = frozenset()  # of "anomaly-mode", "downgrade", "inplace-false", "retain-graph", "clone"
    own_changes: bool = False  # the reporter says that they changed the code or use it in their own project
    already_solved: bool = False  # the error is only quoted as past, and the question is another
    has_screenshot: bool = False
    traced: TracedSites | None = None
    places: tuple[Frame, ...] = ()  # lines named in prose or by permalink; often the backward call, seldom the write
    reporter: str | None = None  # whose report this is, if it came from a thread
    limits: tuple[str, ...] = ()  # one sentence for each limit that left part of the text unread
    quoted: tuple[str, ...] = ()  # code spans in the prose

    @property
    def detected(self) -> bool:
        return self.error is not None
