"""Reads the declarations of tenon.h, for the ABI check and the tests that call every function."""

import copy
import re
from dataclasses import dataclass, field
from pathlib import Path

from pycparser import CParser, c_ast, c_generator

ROOT = Path(__file__).resolve().parents[1]
PATH = ROOT / "include/tenon.h"
# The parser needs to know only that these are types.
STANDARD_TYPES = ["bool", "size_t", "uint8_t", "int32_t", "int64_t", "uint64_t"]


@dataclass(frozen=True)
class Variable:
    """A parameter or a field."""

    name: str
    type: str

    @property
    def is_pointer(self) -> bool:
        return self.type.endswith(("*", "_fn"))

    @property
    def base(self) -> str:
        """Its type without const or stars."""
        return re.sub(r"\bconst\b|\*", "", self.type).strip()


@dataclass(frozen=True)
class Function:
    name: str
    result: str
    parameters: tuple[Variable, ...]


@dataclass
class Header:
    """`plain_c` has the declarations without comments or directives."""

    plain_c: str
    constants: dict[str, int]
    functions: dict[str, Function] = field(default_factory=dict)
    structs: dict[str, tuple[Variable, ...]] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)

    def is_enum(self, name: str) -> bool:
        return self.aliases.get(name) == "int32_t"

    def is_handle(self, name: str) -> bool:
        return self.aliases.get(name) == f"struct {name}"

    def is_growable(self, name: str) -> bool:
        return name in self.structs and self.structs[name][0].name == "struct_size"


def read() -> Header:
    return parse(PATH.read_text())


def parse(text: str) -> Header:
    defined = re.findall(r"^#define (TENON_\w+) \(?(-?\d+)\)?$", text, re.M)
    header = Header(_plain_c(text), {name: int(value) for name, value in defined})
    prelude = "".join(f"typedef int {name};" for name in STANDARD_TYPES)
    for node in CParser().parse(prelude + header.plain_c).ext[len(STANDARD_TYPES) :]:
        _add(header, node)
    return header


def _plain_c(text: str) -> str:
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", text, flags=re.S)
    return re.sub(r"//.*|^#.*|^TENON_NODISCARD$", "", text, flags=re.M)


def _add(header: Header, node: c_ast.Node) -> None:
    if isinstance(node.type, c_ast.FuncDecl):
        parameters = _variables(node.type.args.params)
        header.functions[node.name] = Function(node.name, _spell(node.type.type), parameters)
    elif isinstance(node, c_ast.Typedef):
        if fields := getattr(node.type.type, "decls", None):
            header.structs[node.name] = _variables(fields)
        else:
            header.aliases[node.name] = _spell(node.type)


def _variables(nodes: list[c_ast.Node]) -> tuple[Variable, ...]:
    return tuple(Variable(node.name, _spell(node.type)) for node in nodes if node.name)


def _spell(type_node: c_ast.Node) -> str:
    """A type as a cast would give it, with no name of a variable or a parameter."""
    nameless = copy.deepcopy(type_node)
    _erase_names(nameless)
    return str(c_generator.CGenerator().visit(c_ast.Typename(None, [], None, nameless))).strip()


def _erase_names(node: c_ast.Node) -> None:
    if isinstance(node, c_ast.TypeDecl):
        node.declname = None
    for child in node:
        _erase_names(child)
