// The implementation that Aidge's schedulers call, for an operator of any type.
#pragma once

#include <aidge/backend/OperatorImpl.hpp>
#include <aidge/graph/GraphView.hpp>
#include <aidge/graph/Node.hpp>
#include <aidge/operator/MetaOperator.hpp>
#include <map>
#include <string>

#include "failures.hpp"
#include "layers.hpp"
#include "runner.hpp"

namespace tenon_aidge {

/// By the type of Aidge's operator. It is filled once, on import.
inline std::map<std::string, Translation> translations;

inline void translate(const Aidge::OperatorTensor &op, Call &call) {
    const auto found = translations.find(op.type());
    if (found == translations.end()) throw std::runtime_error("it has no kernel for " + op.type());
    found->second(Site(op, call));
}

/// The parts become one graph, in which Tenon fuses them, as it does a Pad into a convolution.
inline void translate_parts(const Aidge::MetaOperator_Op &whole, Call &call) {
    std::vector<const Aidge::OperatorTensor *> parts;
    for (const auto &node : whole.getMicroGraph()->getNodes()) {
        if (node->type() == "Producer") continue;
        parts.push_back(&dynamic_cast<const Aidge::OperatorTensor &>(*node->getOperator()));
        // The parts are in no order, so a value may be read before its step is added.
        for (const TensorPointer &output : parts.back()->getOutputs()) call.define(output);
    }
    for (const Aidge::OperatorTensor *part : parts) translate(*part, call);
}

class Kernel final : public Aidge::OperatorImpl {
public:
    explicit Kernel(const Aidge::OperatorTensor &op) : OperatorImpl(op, backend_name), op_(op) {}

    static std::shared_ptr<OperatorImpl> create(const Aidge::OperatorTensor &op) {
        return std::make_shared<Kernel>(op);
    }

    /// Aidge reports no change to an operator, so it is read afresh, which takes microseconds.
    void forward() override {
        try {
            Call call;
            const auto *whole = dynamic_cast<const Aidge::MetaOperator_Op *>(&op_);
            whole ? translate_parts(*whole, call) : translate(op_, call);
            for (const TensorPointer &output : op_.getOutputs()) call.deliver(output);
            runner_.run(call);
        } catch (const std::exception &error) {
            fail(error.what());
            // The scheduler goes on, and some of Aidge's kernels throw if an input has no memory.
            for (const TensorPointer &output : op_.getOutputs()) {
                if (output->impl()) output->zeros();
            }
        }
    }

    void backward() override { fail("it has no backward; tenon.compat.aidge's schedulers do"); }

private:
    void fail(const std::string &reason) const {
        Failures::report(op_, "the tenon backend cannot run " + op_.type() + ": " + reason);
    }

    const Aidge::OperatorTensor &op_;
    Runner runner_;
};

}  // namespace tenon_aidge
