"""Calls each function of the header with one thing wrong: a NULL, an enum or a struct's size.

The cases come from the header, so a new function is tested as soon as it is declared. Each starts
from a call that succeeds, which shows that the refusal is of that one thing.
"""

from contextlib import closing
from dataclasses import dataclass

import pytest
from arguments import accepted_by, inside_a_callback
from library import DECLARED, ffi, last_error, lib, name_of, struct
from world import NULL, World

ALL = list(DECLARED.functions.values())
NEED_A_GPU = {
    "tenon_cuda_current_device",
    "tenon_cuda_set_current_device",
    "tenon_cuda_stream_device",
    "tenon_cuda_can_access_peer",
    "tenon_tensor_create_shareable",
    "tenon_tensor_ipc_handle",
    "tenon_tensor_open_ipc",
    "tenon_sample_queue_pin",
}
FALLIBLE = [function for function in ALL if function.result == "tenon_status"]
ON_CPU = [function for function in FALLIBLE if function.name not in NEED_A_GPU]
# Each of these has a comment in the header that allows NULL.
OPTIONAL_NAMES = {"context", "options", "user_data", "release", "stream", "times", "loss_gradients"}
OPTIONAL = {
    ("tenon_log_set_callback", "callback"),
    ("tenon_device_of_address", "address"),
    ("tenon_node_create", "name"),
    ("tenon_graph_load_paddle", "parameters_path"),
    ("tenon_scheduler_plan", "inputs"),
    ("tenon_scheduler_set_arena", "arena"),
    ("tenon_conv_plan_run_into", "workspace"),
    ("tenon_feature_table_create", "id_map"),
}
NO_CONSTANTS = [-(2**31), -77, 4242, 2**31 - 1]
UNTOUCHED = 0xA5


@dataclass
class Outcome:
    status: str
    message: str
    arguments: dict


@pytest.fixture(scope="module")
def attempt(folder):
    """Calls a function in a new world, once `spoil` has changed its arguments."""

    def attempt(function, spoil):
        with closing(World(folder)) as world:
            arguments = accepted_by(function, world)
            if "call" not in arguments:
                return outcome_of(function, arguments, spoil, world)
            outcomes = []

            def in_callback(call, stage):
                if (stage == "infer") == (function.name == "tenon_call_set_output"):
                    outcomes.append(outcome_of(function, {**arguments, "call": call}, spoil, world))

            inside_a_callback(world, in_callback)
            return outcomes[0]

    return attempt


def outcome_of(function, arguments, spoil, world):
    spoil(arguments)
    handles = [
        arguments[parameter.name]
        for parameter in function.parameters
        if parameter.name.startswith("out_") and DECLARED.is_handle(parameter.base)
    ]
    handles = [handle for handle in handles if handle != NULL]
    for handle in handles:
        handle[0] = ffi.cast("void *", 1)
    lib.tenon_set_last_error(b"")
    status = name_of(getattr(lib, function.name)(*arguments.values()))
    for handle in handles:
        assert (handle[0] == NULL) == (status != "OK")
        world.keep(handle[0])
    return Outcome(status, last_error(), arguments)


def cases(functions, is_wanted):
    return [
        pytest.param(function, parameter, id=f"{function.name}-{parameter.name}")
        for function in functions
        for parameter in function.parameters
        if is_wanted(parameter)
    ]


def is_struct(parameter):
    return DECLARED.is_growable(parameter.base) and parameter.type.count("*") == 1


def is_struct_to_read(parameter):
    return is_struct(parameter) and parameter.type.startswith("const")


def replacing(parameter, value):
    return lambda arguments: arguments.update({parameter.name: value})


def setting(parameter, field, value):
    return lambda arguments: setattr(arguments[parameter.name], field, value)


def resizing(parameter, size, tail):
    """Gives the struct as a program with that sizeof would, before a `tail` of bytes."""
    block = ffi.new("uint64_t[]", 64)

    def spoil(arguments):
        known = bytes(ffi.buffer(arguments[parameter.name]))[:size]
        ffi.buffer(block)[:] = known.ljust(ffi.sizeof(block), bytes([tail]))
        block[0] = size
        arguments[parameter.name] = ffi.cast(parameter.type, block)

    return spoil, ffi.buffer(block)


@pytest.mark.parametrize("function", ON_CPU, ids=lambda function: function.name)
def test_the_call_succeeds_with_nothing_wrong(attempt, function):
    outcome = attempt(function, lambda arguments: None)
    assert outcome.status == "OK", outcome.message


@pytest.mark.parametrize(("function", "parameter"), cases(FALLIBLE, lambda it: it.is_pointer))
def test_null_is_refused_unless_it_is_allowed(attempt, function, parameter):
    outcome = attempt(function, replacing(parameter, NULL))
    if parameter.name not in OPTIONAL_NAMES and (function.name, parameter.name) not in OPTIONAL:
        assert outcome.status == "INVALID_ARGUMENT", outcome.message
        assert f"{parameter.name} is NULL" in outcome.message
    elif function.name in NEED_A_GPU:
        assert outcome.status in ("OK", "INVALID_ARGUMENT", "HARDWARE_ERROR"), outcome.message
    else:
        assert outcome.status == "OK", outcome.message


@pytest.mark.parametrize(
    ("function", "parameter"),
    cases([f for f in ALL if f.result == "void"], lambda it: it.is_pointer),
)
def test_a_function_with_no_status_takes_null(function, parameter):
    sizes = [8 for other in function.parameters if other != parameter]
    lib.tenon_set_last_error(b"")
    getattr(lib, function.name)(NULL, *sizes)
    assert "panic" not in last_error()


@pytest.mark.parametrize(
    ("function", "parameter"), cases(FALLIBLE, lambda it: DECLARED.is_enum(it.type))
)
def test_an_unknown_enum_is_refused(attempt, function, parameter):
    for value in NO_CONSTANTS:
        outcome = attempt(function, replacing(parameter, value))
        assert outcome.status == "INVALID_ARGUMENT" and str(value) in outcome.message, outcome


@pytest.mark.parametrize(
    ("function", "parameter"),
    cases([f for f in ALL if f not in FALLIBLE], lambda it: DECLARED.is_enum(it.type)),
)
def test_a_lookup_finds_nothing_for_an_unknown_enum(function, parameter):
    assert not any(getattr(lib, function.name)(value) for value in NO_CONSTANTS)


@pytest.mark.parametrize(("function", "parameter"), cases(ON_CPU, is_struct_to_read))
def test_a_field_that_this_version_cannot_know_is_refused(attempt, function, parameter):
    for field in DECLARED.structs[parameter.base]:
        for value in NO_CONSTANTS if DECLARED.is_enum(field.type) else []:
            outcome = attempt(function, setting(parameter, field.name, value))
            assert outcome.status == "INVALID_ARGUMENT" and str(value) in outcome.message, field
        if field.name == "reserved":
            assert attempt(function, setting(parameter, "reserved", 1)).status == "UNSUPPORTED"
    spoil, _ = resizing(parameter, ffi.sizeof(parameter.base) + 16, tail=1)
    assert attempt(function, spoil).status == "UNSUPPORTED"


@pytest.mark.parametrize(("function", "parameter"), cases(ON_CPU, is_struct))
def test_an_impossible_struct_size_is_refused(attempt, function, parameter):
    for size in [0, 4, ffi.sizeof(parameter.base) + 1, 2**40, 2**64 - 8]:
        outcome = attempt(function, setting(parameter, "struct_size", size))
        assert outcome.status == "INVALID_ARGUMENT" and f"struct_size is {size}" in outcome.message


@pytest.mark.parametrize(("function", "parameter"), cases(ON_CPU, is_struct))
def test_a_newer_programs_struct_works(attempt, function, parameter):
    size, tail = ffi.sizeof(parameter.base), 0 if is_struct_to_read(parameter) else UNTOUCHED
    spoil, block = resizing(parameter, size + 16, tail)
    assert attempt(function, spoil).status == "OK"
    assert set(block[size:]) == {tail}


@pytest.mark.parametrize(("function", "parameter"), cases(ON_CPU, is_struct))
def test_an_older_programs_struct_has_the_defaults_for_what_it_lacks(attempt, function, parameter):
    defaults = bytes(ffi.buffer(struct(parameter.base)))
    for size in range(8, len(defaults), 8):

        def keep_defaults(arguments, size=size):
            ffi.buffer(arguments[parameter.name])[size:] = defaults[size:]

        spoil, block = resizing(parameter, size, UNTOUCHED)
        short, whole = attempt(function, spoil), attempt(function, keep_defaults)
        assert (short.status, short.message) == (whole.status, whole.message)
        assert set(block[size:]) == {UNTOUCHED}


@pytest.mark.parametrize("name", list(filter(DECLARED.is_growable, DECLARED.structs)))
def test_init_writes_just_the_size_that_it_is_given(name):
    defaults = bytes(ffi.buffer(struct(name)))
    for size in range(8, len(defaults) + 24, 8):
        block = ffi.new("uint64_t[]", 64)
        ffi.buffer(block)[:] = bytes([UNTOUCHED]) * 512
        getattr(lib, f"{name}_init")(ffi.cast(f"{name} *", block), size)
        expected = defaults[8:size].ljust(size - 8, b"\0").ljust(504, bytes([UNTOUCHED]))
        assert block[0] == size and ffi.buffer(block)[8:] == expected
