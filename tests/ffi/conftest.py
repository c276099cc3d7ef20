import pytest


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """The files that a `World` reads."""
    # The tests of the header alone run without a library.
    from world import write_files

    folder = tmp_path_factory.mktemp("world")
    write_files(folder)
    return folder
