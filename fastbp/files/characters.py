"""Users' text, made safe to show."""

import codecs
import sys

_ESCAPES = {
    code: repr(chr(code))[1:-1]
    for code in (
        *range(0x20),
        *range(0x7F, 0xA0),
        *range(0x202A, 0x202F),
        *range(0x2066, 0x206A),
        0xFFFE,
        0xFFFF,
    )
}
_SPELLINGS = {"≤": "<=", "≥": ">=", "–": "-", "−": "-", "²": "2", "×": "x", "·": "*", "μ": "mu"}
SPELL_OUT = "fastbp-spell-out"  # an error handler for encoders


def visible(text: str) -> str:
    """With control characters written out, which would act on a terminal or break an SVG file."""
    return text.translate(_ESCAPES)


def printable(text: str) -> str:
    """With whatever standard output cannot encode spelt out."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, SPELL_OUT).decode(encoding)


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    return _SPELLINGS.get(character, ascii(character)[1:-1]), error.start + 1


codecs.register_error(SPELL_OUT, _spell_out)
