"""`show()` prints in a script, and also gives its text to a caller who wants that instead."""

import dis
import sys


class Shown(str):
    """Text that a notebook displays as it is, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def shown(text: str) -> str:
    """Print the text if our caller's own caller throws the result away.

    So `run.show()` and `print(run.show())` each print it once.
    """
    frame = sys._getframe(2)
    later = (each for each in dis.get_instructions(frame.f_code) if each.offset > frame.f_lasti)
    if next(later).opname == "POP_TOP":
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding))
    return Shown(text)
