"""Prints C with a step for each function of tenon.h, which calls it with drawn arguments."""

import re
from collections.abc import Sequence

import header
from header import Function, Variable

DECLARED = header.read()
HANDLES = [it for it in DECLARED.aliases if DECLARED.is_handle(it) and it != "tenon_call"]
# These need a GPU or a callback, change the whole process, or take the caller's word for an
# address or an id. The starters call some of them.
LEFT_OUT = re.compile(
    r"cuda|ipc|_stream|_call_|custom|log_|process_|context_shared|dlpack|_wrap|_of_address"
    r"|send_packed|set_arena|_attach|load_\w+_bytes"
)
# Tensors that the call writes, and that nothing else may be using.
WRITTEN = {"target", "rows", "d", "outputs", "gradients"}
UNDRAWN_FIELDS = {"struct_size", "reserved", "thread_pool", "allocator", "stream", "user_data"}
# The defaults of these are refused, so each is always drawn.
REQUIRED_FIELDS = {"height", "width", "channels", "filters", "filter_height", "filter_width"}
FIXED = {"timeout_ms": "0", "workspace": "NULL", "opset": "7 + (int64_t)draw_below(24)"}


def short(name: str) -> str:
    return name.removeprefix("tenon_")


def is_count(variable: Variable) -> bool:
    return variable.type == "size_t" and variable.name.endswith(("count", "rank"))


def is_array(variable: Variable) -> bool:
    is_of_pointers = variable.type.endswith("const *")
    return is_of_pointers or variable.type in ("const int64_t *", "const float *")


def value(kind: str, name: str) -> str:
    """An expression that draws a value of a type."""
    base = Variable(name, kind).base
    if name in FIXED:
        return FIXED[name]
    if DECLARED.is_handle(base):
        is_written = name in WRITTEN
        return f"draw_own_{short(base)}()" if is_written else f"draw_handle(&{short(base)}_pool)"
    if DECLARED.is_growable(base):
        return f"draw_{short(base)}()"
    if base == "char":
        return "draw_path()" if name.endswith("path") else "draw_text()"
    return f"({kind})" + ("draw_real()" if base in ("float", "double") else "draw_integer()")


def fill_array(target: str, array: Variable) -> list[str]:
    item = re.sub(r"^const (\w+) \*$", r"\1", array.type).removesuffix(" const *")
    return [
        f"{item} *{array.name}_items = scratch(length, sizeof({item}));",
        f"for (size_t i = 0; i < length; i++) {array.name}_items[i] = {value(item, '')};",
        f"{target} = {array.name}_items;",
    ]


def groups(variables: Sequence[Variable]) -> list[list[Variable]]:
    """Each variable alone, except that arrays go with the count after them."""
    found: list[list[Variable]] = []
    for variable in variables:
        if found and is_array(found[-1][-1]) and (is_array(variable) or is_count(variable)):
            found[-1].append(variable)
        else:
            found.append([variable])
    return found


def assign(group: list[Variable], prefix: str) -> list[str]:
    *arrays, last = group
    if not arrays:
        return [f"{prefix}{last.name} = {value(last.type, last.name)};"]
    lines = [line for array in arrays for line in fill_array(prefix + array.name, array)]
    length = "size_t length = draw_below(MAX_ARRAY);"
    return ["{", length, *lines, f"{prefix}{last.name} = length;", "}"]


def struct_drawer(name: str) -> list[str]:
    """A function that gives a struct with its defaults, but for a few fields."""
    fields = [
        field
        for field in DECLARED.structs[name]
        if field.name not in UNDRAWN_FIELDS and not field.type.endswith("_fn")
    ]
    lines = [f"static {name} *draw_{short(name)}(void) {{"]
    lines += [f"{name} *it = scratch(1, sizeof *it);", f"{name}_init(it, sizeof *it);"]
    for group in groups(fields):
        is_required = group[0].name in REQUIRED_FIELDS or len(fields) <= 5
        rarity = 1 if is_required else len(fields) // 3
        lines += [f"if (draw_below({rarity}) == {rarity - 1}) {{", *assign(group, "it->"), "}"]
    if name == "tenon_context_options":
        lines.append("limit_context(it);")
    return [*lines, "return it;", "}"]


def declare_output(output: Variable) -> list[str]:
    lines = [f"{output.type} {output.name} = scratch(MAX_ARRAY, sizeof *{output.name});"]
    if DECLARED.is_growable(output.base):
        lines.append(f"{output.base}_init({output.name}, sizeof *{output.name});")
    return lines


def step(function: Function) -> list[str]:
    opening = f"static void call_{short(function.name)}(void) {{"
    if function.name.endswith("_destroy"):
        return [opening, f"destroy_one(&{short(function.parameters[0].base)}_pool);", "}"]
    outputs = [it for it in function.parameters if it.name.startswith("out_")]
    inputs = [it for it in function.parameters if it not in outputs]
    lines = [opening, *(f"{it.type} {it.name};" for it in inputs)]
    lines += [line for group in groups(inputs) for line in assign(group, "")]
    lines += [line for output in outputs for line in declare_output(output)]
    lines.append(f"succeeded({function.name}({', '.join(it.name for it in function.parameters)}));")
    handles = [it for it in outputs if it.base in HANDLES]
    return [*lines, *(f"keep(&{short(it.base)}_pool, *{it.name});" for it in handles), "}"]


def pool(handle: str) -> list[str]:
    name = short(handle)
    return [
        f"static void destroy_{name}(void *handle) {{ {handle}_destroy(handle); }}",
        f"Pool {name}_pool = {{.destroy = destroy_{name}}};",
    ]


def table(item_type: str, name: str, items: list[str]) -> list[str]:
    return [
        f"{item_type} const {name}s[] = {{{', '.join(items)}}};",
        f"const size_t {name}_count = COUNT({name}s);",
    ]


def main() -> None:
    functions = [
        function
        for name, function in DECLARED.functions.items()
        if (function.result == "tenon_status" or name.endswith("_destroy"))
        and not LEFT_OUT.search(name)
    ]
    read = {it.base for f in functions for it in f.parameters if not it.name.startswith("out_")}
    lines = ['#include "calls.h"']
    lines += [line for handle in HANDLES for line in pool(handle)]
    structs = [name for name in DECLARED.structs if name in read and DECLARED.is_growable(name)]
    lines += [line for name in structs for line in struct_drawer(name)]
    lines += [line for function in functions for line in step(function)]
    lines += table("Pool *", "pool", [f"&{short(handle)}_pool" for handle in HANDLES])
    lines += table("Step", "step", [f"call_{short(function.name)}" for function in functions])
    print("\n".join(lines))


if __name__ == "__main__":
    main()
