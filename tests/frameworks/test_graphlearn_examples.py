"""GraphSAGE learns through GLT's loader, and through its distributed one."""

import glt_cases
import pytest

glt_cases.installed_glt()

pytestmark = pytest.mark.parametrize(
    "example", ["graphlearn_graphsage.py", "graphlearn_distributed.py"]
)


def test_communities(example, accuracy_of):
    assert accuracy_of(example) >= 0.9


def test_cora(example, accuracy_of, cora):
    assert accuracy_of(example, cora) >= 0.78
