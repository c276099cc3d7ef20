"""A save that runs out of room, at any byte, leaves the old files and no others.

A limit on the size of files stands in for the disk: `write` takes what fits, and then fails.
"""

import resource
from contextlib import closing, contextmanager

import pytest
from library import call, constant, last_error, lib, name_of
from world import NULL, World


def large_csr(world):
    return world.make("csr_create", NULL, world.ids(0, 1, 200), world.ids(*[1] * 200), NULL)


SAVES = {
    "tensor_save_npy": lambda world: [world.zeros(300)],
    "tensor_map_save_safetensors": lambda world: [
        world.map_of(a=world.zeros(9), b=world.zeros(99))
    ],
    "session_save_shape_ranges": lambda world: [world.session],
    "scheduler_save_diagram": lambda world: [world.scheduler, constant("DIAGRAM_SVG")],
    "csr_save": lambda world: [large_csr(world)],
}


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


@pytest.mark.parametrize("name", SAVES)
def test_the_old_file_survives(name, folder, tmp_path):
    path = tmp_path / "saved"
    with closing(World(folder)) as world:
        if name == "csr_save":
            call(name, world.csr, bytes(path))
        else:
            path.write_text("the old contents")
        before, arguments = contents(tmp_path), [*SAVES[name](world), bytes(path)]
        for size in range(0, 1 << 16, 13):
            with room_for(size):
                status = name_of(getattr(lib, f"tenon_{name}")(*arguments))
            if status == "OK":
                break
            assert status == "IO_ERROR" and str(path) in last_error()
            assert contents(tmp_path) == before
        assert status == "OK" and size > 0 and contents(tmp_path) != before
