"""The session that a `Runtime` and its clones share."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..._errors import Error, InvalidArgumentError
from ..._graph import Graph
from ..._session import Session
from ._enums import ModelFormat
from ._keywords import session_keywords
from ._option import RuntimeOption
from ._ranges import ranges_path, trial_inputs
from ._reports import notice


class Engine:
    def __init__(self, option: RuntimeOption) -> None:
        self._keywords = session_keywords(option)
        graph = _load(option)
        self.ranges_path = ranges_path(option)
        trt, path, is_fixed = option.trt_option, self.ranges_path, self._keywords["fixed_size"]
        # While the size is fixed: the graph to plan again from, and the shapes of the first run.
        self._graph = graph if is_fixed else None
        self._fixed_shapes: dict[str, object] | None = None
        self._lock = threading.Lock()
        self._runs: itertools.count[int] | None = None
        has_trials = bool(trt._shapes or trt._data) and not (trt._shapes and self._is_saved())
        # The trials have several shapes, and none of them is to fix the size.
        session = self._new_session(graph, fixed_size=is_fixed and not has_trials)
        if has_trials:
            for inputs in trial_inputs(trt, session.inputs):
                session.run(inputs)
            if path is not None:
                session.save_shape_ranges(path)
            if is_fixed:
                session = self._new_session(graph, fixed_size=True)
        # In a list, so that the finaliser sees the one that replaces it.
        self._current = [session]
        if path is not None and not trt._shapes:
            self._runs = itertools.count(1)
            weakref.finalize(self, _save, self._current, path)

    def _is_saved(self) -> bool:
        return self.ranges_path is not None and self.ranges_path.exists()

    def _new_session(self, graph: Graph, fixed_size: bool) -> Session:
        path = self.ranges_path if self._is_saved() else None
        self._keywords.update(fixed_size=fixed_size, shape_ranges_path=path)
        return Session(graph, **self._keywords)

    @property
    def session(self) -> Session:
        return self._current[0]

    def run(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None = None) -> Any:
        if self._graph is None:
            results = self.session.run(inputs, outputs=outputs)
        else:
            results = self._run_fixed(inputs, outputs)
        # A service may be killed, so the file is also written after 1, 2, 4, ... runs.
        if self.ranges_path and self._runs and (count := next(self._runs)) & (count - 1) == 0:
            _save(self._current, self.ranges_path)
        return results

    def _run_fixed(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None) -> Any:
        shapes = {name: getattr(value, "shape", None) for name, value in inputs.items()}
        with self._lock:
            if self._fixed_shapes is None:
                results = self.session.run(inputs, outputs=outputs)
                self._fixed_shapes = dict(shapes)
                return results
            if self._graph and shapes != self._fixed_shapes:
                # A run that is at fault for another reason raises here, and changes nothing.
                session = self._new_session(self._graph, fixed_size=False)
                results = session.run(inputs, outputs=outputs)
                notice("enable_fixed_size_opt: the shapes changed, so each now gets its own plan")
                self._current[0], self._graph = session, None
                return results
        return self.session.run(inputs, outputs=outputs)


def _load(option: RuntimeOption) -> Graph:
    model, parameters = option._model, option._parameters
    if model == "":
        raise InvalidArgumentError("there is no model; call set_model_path or set_model_buffer")
    if option.model_format is ModelFormat.PADDLE:
        return Graph.load_paddle(model, parameters or None)
    if parameters:
        notice("an ONNX model holds its own weights, so the parameters given have no effect")
    return Graph.load_onnx(model)


def _save(current: list[Session], path: Path) -> None:
    """A full disk is no reason to lose a run's results."""
    try:
        if current[0].statistics().runs:
            current[0].save_shape_ranges(path)
    except Error as error:
        notice("collect_trt_shape: %s", error)
