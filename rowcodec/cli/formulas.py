"""Keeps a spreadsheet from running a CSV cell as a formula, in a way that can be undone."""

import pyarrow as pa
import pyarrow.compute as pc

# Text that already has apostrophes gets one more, so that removing one always restores it.
_FORMULA = r"'*(?:[\t\r+\-@]| *=)"
_HARMLESS = r"^(?:-+|[+-][0-9.]+)$"


def guard(text: pa.Array) -> pa.Array:
    """Put an apostrophe before each formula. Returns `text` itself if it has none."""
    risky = pc.match_substring_regex(text, f"^{_FORMULA}")
    if risky.true_count:
        risky = pc.and_not(risky, pc.match_substring_regex(text, _HARMLESS))
    if not risky.true_count:
        return text
    return pc.if_else(risky, pc.binary_replace_slice(text, 0, 0, "'"), text)


def unguard(text: pa.Array) -> pa.Array:
    """Undo `guard`. Returns `text` itself if nothing in it was guarded."""
    if not pc.starts_with(text, "'").true_count:
        return text
    bare = pc.replace_substring_regex(text, "^'", "", max_replacements=1)
    guarded = pc.and_(pc.not_equal(bare, text), pc.equal(guard(bare), text))
    return pc.if_else(guarded, bare, text) if guarded.true_count else text
