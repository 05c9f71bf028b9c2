"""What a plug-in can teach the engine. Left as they are, the hooks know no library."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from typing import Any, ClassVar

from bot.engine import unknowns
from bot.engine.paths import Paths
from bot.engine.sites import Loop, Site
from bot.engine.values import Args, Class, External, Function, Instance, Keywords, PyModule, Seq, Unknown, Value, number


class Hooks(Paths):
    model_base: ClassVar[str] = ""  # instances of classes that derive from this one are always followed

    def library_member(self, dotted: str, /) -> Value | None:
        """What a name from outside the repository is."""
        return None

    def undefined_name(self, module: PyModule, name: str, /) -> Value | None:
        return None

    def copied_class(self, definition: ast.ClassDef, /) -> Value | None:
        """The library's class that this definition is a copy of."""
        return None

    def some_member(self, namespace: External, /) -> Value:
        """`getattr` on a library, with an unknown name."""
        return Unknown()

    def missing_attribute(self, holder: Instance, name: str, /) -> Value | None:
        return None

    def call_unseen(self, callee: Value, args: Args, keywords: Keywords, /) -> Value:
        """A call of anything but a function, a class, or an instance with `__call__`."""
        return Unknown()

    def opaque_attribute(self, holder: Any, name: str, /) -> Value | None:
        """The `opaque` hooks are given a `Foreign` or an `Unknown`."""
        return unknowns.child(holder, name) if isinstance(holder, Unknown) else None

    def set_opaque_attribute(self, holder: Any, name: Hashable, value: Value, /) -> None:
        if isinstance(holder, Unknown):
            unknowns.set_member(holder, name, value)

    def opaque_item(self, holder: Any, key: Value, /) -> Value:
        return Unknown()

    def set_opaque_item(self, holder: Any, key: Value, value: Value, /) -> Value:
        """Returns what the holder's name should refer to afterwards."""
        return Unknown()

    def opaque_items(self, holder: Any, count: int | None, /) -> Seq:
        """For iterating, or for unpacking into `count` names."""
        return unknowns.sequence()

    def foreign_length(self, holder: Any, /) -> Value:
        return number()

    def is_foreign_instance(self, value: Any, class_name: str, /) -> bool:
        return False

    def operate(self, name: str, operands: Args, /) -> Value:
        """An operator such as "add" or "neg" on a foreign value. "add_" is the augmented assignment."""
        return Unknown()

    def is_same_object(self, old: Value, new: Value, /) -> bool:
        """Whether `new` is what an in-place operation has made of `old`."""
        return False

    def observe(self, values: Args, /) -> None:
        """The program looks at these values, as `print` does."""

    def note_target(self, target: Value, /) -> None:
        """An augmented or item assignment is about to change this value."""

    def note_load(self, node: ast.expr, value: Value, /) -> None:
        """A name or attribute was read, and may hold foreign values."""

    def recording_in(self, manager: Value, /) -> bool | None:
        """What a `with` block sets the machine's `recording` switch to."""
        return None

    def region_in(self, manager: Value, /) -> Site | None:
        """What such a block sets the machine's `region` to."""
        return None

    def is_at_stake(self, values: Args, /) -> bool:
        """Whether code that is given these values has to be followed, however long it has idled."""
        return False

    def can_skip(self, callee: Function | Class, args: Args, /) -> bool:
        """Whether a call can have no effect of interest."""
        return False

    def milestones(self) -> int:
        """How many events of the kind that loops are run for have happened."""
        return 0

    def wants_iteration(self, loop: Loop, milestone: int, done: int, steps: int, /) -> bool | None:
        """Whether one more would show something new, given the milestones before the loop. None: no opinion."""
        return None

    def after_loop(self, milestone: int, /) -> None:
        """May raise `Finished`."""
