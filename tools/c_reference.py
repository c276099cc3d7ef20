"""Writes docs/c-reference.md from the comments and declarations of tenon.h."""

import re
from dataclasses import dataclass

import header

PATH = header.ROOT / "docs/c-reference.md"
BANNER = re.compile(r"^// -{20,}\n(.*?)^// -{20,}\n", re.M | re.S)
INTRODUCTION = """\
# C reference

`make header` generates this page from [`tenon.h`](../include/tenon.h). [C and C++](c-api.md) is the
guide."""


@dataclass(frozen=True)
class Section:
    title: str
    introduction: str
    items: list[str]

    @property
    def anchor(self) -> str:
        return re.sub(r"[^\w -]", "", self.title).lower().replace(" ", "-")


def render(text: str) -> str:
    opening, *rest = BANNER.split(text[: text.rindex("#ifdef __cplusplus")])
    sections = [_section(banner, body) for banner, body in zip(rest[::2], rest[1::2])]
    contents = "\n".join(f"- [{section.title}](#{section.anchor})" for section in sections)
    parts = [INTRODUCTION, contents, "## Rules for every function", _rules(opening)]
    for section in sections:
        parts += [f"## {section.title}", section.introduction, *map(_item, section.items)]
    return "\n\n".join(part for part in parts if part) + "\n"


def _section(banner: str, body: str) -> Section:
    title, _, introduction = _prose(banner).partition("\n")
    return Section(title, introduction.strip(), body.strip().split("\n\n"))


def _prose(comment: str) -> str:
    """A comment as Markdown, in which a leading underscore would start italics."""
    text = re.sub(r"^///? ?", "", comment, flags=re.M).strip()
    return re.sub(r"(?<![\w`])(_[a-z]+|(?:tenon|TENON)_\w+)\b(?![^`\s]*`)", r"`\1`", text)


def _rules(opening: str) -> str:
    comment = opening.partition("These rules hold for every function:")[2].partition("#ifndef")[0]
    rules = re.sub(r"^ +", "  ", _prose(comment), flags=re.M).replace("\n\n", "\n")
    return re.sub(r"^(\w[\w ]*\.)  ", r"- **\1** ", rules, flags=re.M)


def _item(paragraph: str) -> str:
    """A declaration, and then its comment. Those of its fields or constants stay beside them."""
    code = re.sub(r"\A(///.*\n)+", "", paragraph)
    comment = paragraph.removesuffix(code)
    code = code.replace("TENON_NODISCARD\n", "")
    return f"```c\n{code}\n```\n{_prose(comment)}".strip()


if __name__ == "__main__":
    PATH.write_text(render(header.PATH.read_text()))
