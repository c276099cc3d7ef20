// Graphs of kernels and fills. Only a chain is taken, since any other order would be a race here.
#include <deque>

#include "driver.hpp"

using namespace emulator;

struct CUgraphNode_st {
    Work work;
};

struct CUgraph_st {
    std::deque<CUgraphNode_st> nodes;
};

struct CUgraphExec_st : CUgraph_st {
    CUcontext context;
};

namespace {

CUgraphNode append(CUgraph graph, const CUgraphNode* before, size_t count, Work work) {
    require(graph);
    require(graph->nodes.empty() ? count == 0 : count == 1 && *before == &graph->nodes.back());
    return &graph->nodes.emplace_back(std::move(work));
}

}  // namespace

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
    return call([&] {
        require(flags == 0);
        *graph = new CUgraph_st;
    });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* before,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* launch) {
    return call([&] { *node = append(graph, before, count, launch_work(*launch)); });
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* before,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS* fill,
                              CUcontext context) {
    return call([&] {
        require(context == &current_context() && fill->elementSize == 1 && fill->height == 1);
        const auto value = static_cast<unsigned char>(fill->value);
        *node = append(graph, before, count, fill_work(fill->dst, value, fill->width));
    });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
    return call([&] {
        require(graph);
        *executable = new CUgraphExec_st{*graph, &current_context()};
    });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    return call([&] {
        require(executable && executable->context == &current_context());
        for (const CUgraphNode_st& node : executable->nodes) enqueue(stream, node.work);
    });
}

CUresult cuGraphDestroy(CUgraph graph) {
    return call([&] { delete graph; });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    return call([&] { delete executable; });
}
