"""The header keeps all that the baseline records, and may only add to it."""

import cffi
import pytest

import abi
import c_reference
import header

TEXT = header.PATH.read_text()
DECLARED = header.parse(TEXT)
SEED = "    uint64_t seed;\n} tenon_negative_sampler_options;"


def broken_by(old, new):
    assert TEXT.count(old) == 1
    return [fact.partition(":")[0] for fact in abi.broken_by(header.parse(TEXT.replace(old, new)))]


def test_nothing_in_the_baseline_has_changed():
    assert abi.broken_by(DECLARED) == []


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ("size_t tenon_pass_count(void);", "", "function tenon_pass_count"),
        ("tenon_pass_name_at(size_t", "tenon_pass_name_at(int32_t", "function tenon_pass_name_at"),
        ("size_t tenon_pass_count(", "int32_t tenon_pass_count(", "function tenon_pass_count"),
        ("TENON_TIMED_OUT 8", "TENON_TIMED_OUT 12", "constant TENON_TIMED_OUT"),
        ("int32_t tenon_order;", "int64_t tenon_order;", "type tenon_order"),
        ("job_data, size_t index)", "job_data)", "type tenon_job_fn"),
        ("uint8_t bytes[64];", "uint8_t bytes[64], more;", "size tenon_ipc_handle"),
        (SEED, f"size_t added;{SEED}", "field tenon_negative_sampler_options.seed"),
    ],
)
def test_a_change_is_caught(old, new, broken):
    assert broken in broken_by(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("size_t tenon_pass_count(void);", "size_t tenon_pass_count(void); void tenon_new(void);"),
        ("#define TENON_CANCELLED 11", "#define TENON_CANCELLED 11\n#define TENON_NEW 12"),
        ("} tenon_sgd_options;", "size_t added; } tenon_sgd_options;"),
        ("int32_t reserved;\n} tenon_sgd_options;", "int32_t added; } tenon_sgd_options;"),
        ("job_data, size_t index)", "job_data, size_t renamed)"),
    ],
)
def test_an_addition_passes(old, new):
    assert broken_by(old, new) == []


def test_no_struct_has_padding():
    """A later version could not tell an old program's padding from a field that it has set."""
    compiler = cffi.FFI()
    compiler.cdef(DECLARED.plain_c)
    for struct, fields in DECLARED.structs.items():
        assert sum(compiler.sizeof(field.type) for field in fields) == compiler.sizeof(struct)
        assert compiler.sizeof(struct) % 8 == 0, struct


def test_the_reference_is_fresh():
    page = c_reference.PATH.read_text()
    assert page == c_reference.render(TEXT), "run `make header`"
    assert [name for name in DECLARED.functions if f"{name}(" not in page] == []
