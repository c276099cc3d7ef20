"""What compiled programs rely on in tenon.h. Running this adds what is new to the baseline.

Each fact is one line, so an addition leaves every old line true, and any other change does not.
"""

import sys
from collections.abc import Iterator

import cffi

import header
from header import Header

BASELINE = header.ROOT / "tests/ffi/abi.txt"


def facts(declared: Header) -> set[str]:
    """Offsets are those of every 64-bit platform that Tenon builds for."""
    found = {f"type {name}: {meaning}" for name, meaning in declared.aliases.items()}
    for name, value in declared.constants.items():
        if not name.startswith("TENON_VERSION_"):
            found.add(f"constant {name}: {value}")
    for function in declared.functions.values():
        parameters = ", ".join(parameter.type for parameter in function.parameters)
        found.add(f"function {function.name}: {function.result} ({parameters})")
    return found | set(_layouts(declared))


def _layouts(declared: Header) -> Iterator[str]:
    compiler = cffi.FFI()
    compiler.cdef(declared.plain_c)
    for struct, fields in declared.structs.items():
        if not declared.is_growable(struct):
            yield f"size {struct}: {compiler.sizeof(struct)}"
        # A reserved field is there to be given a use and a name.
        for field in (field for field in fields if field.name != "reserved"):
            offset = compiler.offsetof(struct, field.name)
            yield f"field {struct}.{field.name}: {field.type} at {offset}"


def broken_by(declared: Header) -> list[str]:
    """The facts of the baseline that no longer hold."""
    return sorted(set(BASELINE.read_text().splitlines()) - facts(declared))


def main() -> None:
    declared = header.read()
    if broken := broken_by(declared):
        sys.exit("tenon.h no longer has what released programs rely on:\n" + "\n".join(broken))
    BASELINE.write_text("".join(f"{fact}\n" for fact in sorted(facts(declared))))


if __name__ == "__main__":
    main()
