"""Keep the credentials of signed URLs out of every file, name and message."""

import re
from urllib.parse import unquote

_USER_AND_PASSWORD = re.compile(r"(://|(?<=http):/|(?<=https):/)[^/\s]*@")
_QUERY = re.compile(r"((?:://|https?:/)[^\s?\"]*|/vsi\w+)\?[^\s\"}]*?(?=[.,:;')]*(?:[\s\"}]|$))")
"""`Path` leaves a URL one slash."""
_SHORTEST_SECRET = 4


def without_secrets(text: str, source: str = "") -> str:
    """`text` without the passwords and queries of the URLs in it.

    GDAL also quotes bare parts of a name, such as all that follows its last slash. To lose those too, give that name
    as `source`.
    """
    text = _QUERY.sub(r"\1", _USER_AND_PASSWORD.sub(r"\1", text))
    if "?" in source and ("://" in source or source.startswith("/vsi")):
        query = re.split(r'["}]', source.partition("?")[2])[0]
        parts = {part for form in (query, unquote(query)) for part in re.split(r"[&=/.]", form)}
        for secret in [f"?{query}", *sorted(parts, key=len, reverse=True)]:
            text = text.replace(secret, "") if len(secret) >= _SHORTEST_SECRET else text
    return text


def printable(text: str) -> str:
    """File and band names must not be able to drive the terminal, and URLs must not show their credentials."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in without_secrets(text))
