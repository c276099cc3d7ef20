"""What a spawned process finds under GLT's name. It replaces itself with GLT, running on Tenon."""

import sys

import tenon.compat.graphlearn

del sys.modules[__name__]
tenon.compat.graphlearn.install()
