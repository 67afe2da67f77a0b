"""Tools that save their arguments in a file, known by their names and by the names of their arguments."""

from toolveil.detect import Scan
from toolveil.detect.rules.context import words_in
from toolveil.payload import Kind

_CHANGES = frozenset(
    """
    write overwrite rewrite edit editor multiedit save create append prepend patch replace update insert put modify
    apply move rename copy
    """.split()  # noqa: SIM905
)
_FILES = frozenset("file files fs disk notebook diff directory folder".split())  # noqa: SIM905
_WHOLE_NAMES = frozenset("write edit multiedit writefile editfile savefile appendfile applypatch".split())  # noqa: SIM905
# These send a file's name and some text somewhere, or look for the text.
_OTHER_WORK = frozenset(
    "read get list search find grep send post upload share http request fetch api mail email".split()  # noqa: SIM905
)
_PLACES = frozenset("path paths file files filename filepath pathname".split())  # noqa: SIM905
_CONTENTS = frozenset(
    "content contents filetext filecontent newtext newstring newstr newcontent newsource edits patch diff".split()  # noqa: SIM905
)


def is_file_tool(scan: Scan) -> bool:
    words = words_in(scan.tool_name)
    if _CHANGES.intersection(words) and _FILES.intersection(words):
        return True
    if "".join(words) in _WHOLE_NAMES or "".join(words[-2:]) in _WHOLE_NAMES:
        return True
    keys = [words_in(key.text[-60:]) for key in scan.fields if key.kind is Kind.KEY and len(key.path) <= 3]
    names_a_file = any(_PLACES.intersection(key[-1:]) or key[-2:] == ["file", "name"] for key in keys)
    has_content = any("".join(key) in _CONTENTS for key in keys)
    return names_a_file and bool(_CHANGES.intersection(words) or (has_content and _OTHER_WORK.isdisjoint(words)))
