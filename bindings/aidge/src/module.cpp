// The Python module. It is the only translation unit, because Aidge's headers compile slowly.

#include <pybind11/pybind11.h>

#include "context.hpp"
#include "failures.hpp"
#include "table.hpp"

PYBIND11_MODULE(_native, module) {
    using namespace tenon_aidge;
    add_tensors();
    add_operators();
    module.def("begin_parallel_run", &Failures::begin_parallel_run);
    module.def("end_parallel_run", &Failures::end_parallel_run);
    module.def("set_threads", &CurrentContext::set_threads);
    module.def("get_threads", [] { return CurrentContext::get()->describe().threads; });
}
