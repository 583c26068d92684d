"""Tells which inline variables a set of headers defines, from their text."""

import re
from functools import cache

from link_inputs import read, tool

# Comments, literals and directives.
NO_CODE = re.compile(
    r"""//.*|/\*(?s:.*?)\*/|"(\\.|[^"\\\n])*"|'\\?.'|^[ \t]*#(.*\\\n)*.*""", re.MULTILINE
)


@cache
def text_of(header: str) -> str:
    return read(header).decode("latin-1")


def without(brackets: str, text: str) -> str:
    """Removes nested brackets from the inside out."""
    while (shorter := re.sub(brackets, " ", text)) != text:
        text = shorter
    return text


@cache
def declarations_in(header: str) -> list[tuple[list[str], str]]:
    """Each statement that may define inline state, after the words that open its scopes."""
    code = NO_CODE.sub(" ", text_of(header))
    scopes: list[str] = []
    found = []
    for statement, end in re.findall(r"([^;{}]*)([;{}])", code):
        head = without(r"\([^()]*\)|<[^<>]*>", statement).partition("=")[0]
        if re.search(r"\b(static|inline|thread_local|template)\b", head):
            found.append((re.findall(r"\w+", " ".join([*scopes, head])), head))
        scopes = {";": scopes, "{": [*scopes, head], "}": scopes[:-1]}[end]
    return found


def scoped_names(mangled: set[str]) -> dict[str, list[str]]:
    """By each symbol, the plain names of its scopes and of itself."""
    symbols = sorted(mangled)
    names = {}
    demangled = tool("c++filt", text="\n".join(symbols)).splitlines()
    for symbol, name in zip(symbols, demangled, strict=True):
        plain = re.sub(r"operator(\(\)|[^\w\s(]+)", "operator", name)
        plain = without(r"\([^()]*\)( const| &+)*|<[^<>]*>|\[[^]]*]|{[^{}]*}", plain)
        names[symbol] = [part.split()[-1] for part in plain.split("::") if part.strip()]
    return names


def is_defined_in(parts: list[str], headers: list[str]) -> bool:
    """Whether a header declares the variable, inside all of its scopes."""
    return any(
        re.search(rf"\b{re.escape(parts[-1])}\s*(\[|,|$)", head) and is_subsequence(parts, words)
        for header in headers
        if all(part in text_of(header) for part in parts)
        for words, head in declarations_in(header)
    )


def is_subsequence(parts: list[str], words: list[str]) -> bool:
    rest = iter(words)
    return all(part in rest for part in parts)


def defined_by(headers: list[str], mangled: set[str]) -> set[str]:
    return {x for x, parts in scoped_names(mangled).items() if is_defined_in(parts, headers)}


def spelled_by(headers: list[str], mangled: set[str]) -> set[str]:
    """For headers in any style. A macro may open a scope or paste its name, so two names must do:
    a variable's own, and for a function's static that of the function."""
    words = {x for header in headers for x in re.findall(r"\w+", text_of(header))}
    return {
        symbol
        for symbol, parts in scoped_names(mangled).items()
        if words.issuperset(parts[-2:] if symbol.startswith("_ZZ") else parts[-1:])
    }
