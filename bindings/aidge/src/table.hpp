// Tells Aidge which of its operators and dtypes the backend has.
#pragma once

#include <aidge/operator/Abs.hpp>
#include <aidge/operator/Add.hpp>
#include <aidge/operator/And.hpp>
#include <aidge/operator/ArgMax.hpp>
#include <aidge/operator/Asin.hpp>
#include <aidge/operator/Atan.hpp>
#include <aidge/operator/AvgPooling.hpp>
#include <aidge/operator/BatchNorm.hpp>
#include <aidge/operator/Ceil.hpp>
#include <aidge/operator/Clip.hpp>
#include <aidge/operator/Concat.hpp>
#include <aidge/operator/Conv.hpp>
#include <aidge/operator/ConvDepthWise.hpp>
#include <aidge/operator/ConvTranspose.hpp>
#include <aidge/operator/Cos.hpp>
#include <aidge/operator/Cosh.hpp>
#include <aidge/operator/Div.hpp>
#include <aidge/operator/Dropout.hpp>
#include <aidge/operator/Equal.hpp>
#include <aidge/operator/Erf.hpp>
#include <aidge/operator/Exp.hpp>
#include <aidge/operator/Expand.hpp>
#include <aidge/operator/FC.hpp>
#include <aidge/operator/Floor.hpp>
#include <aidge/operator/GlobalAveragePooling.hpp>
#include <aidge/operator/Greater.hpp>
#include <aidge/operator/GreaterOrEqual.hpp>
#include <aidge/operator/HardSigmoid.hpp>
#include <aidge/operator/InstanceNorm.hpp>
#include <aidge/operator/LRN.hpp>
#include <aidge/operator/LeakyReLU.hpp>
#include <aidge/operator/Less.hpp>
#include <aidge/operator/LessOrEqual.hpp>
#include <aidge/operator/Ln.hpp>
#include <aidge/operator/LogSoftmax.hpp>
#include <aidge/operator/MatMul.hpp>
#include <aidge/operator/Max.hpp>
#include <aidge/operator/MaxPooling.hpp>
#include <aidge/operator/Min.hpp>
#include <aidge/operator/Mul.hpp>
#include <aidge/operator/Neg.hpp>
#include <aidge/operator/Not.hpp>
#include <aidge/operator/Pad.hpp>
#include <aidge/operator/Pow.hpp>
#include <aidge/operator/ReLU.hpp>
#include <aidge/operator/Reciprocal.hpp>
#include <aidge/operator/ReduceMax.hpp>
#include <aidge/operator/ReduceMean.hpp>
#include <aidge/operator/ReduceMin.hpp>
#include <aidge/operator/ReduceSum.hpp>
#include <aidge/operator/Resize.hpp>
#include <aidge/operator/Sigmoid.hpp>
#include <aidge/operator/Sin.hpp>
#include <aidge/operator/Sinh.hpp>
#include <aidge/operator/Softmax.hpp>
#include <aidge/operator/Sqrt.hpp>
#include <aidge/operator/Sub.hpp>
#include <aidge/operator/Sum.hpp>
#include <aidge/operator/Tan.hpp>
#include <aidge/operator/Tanh.hpp>
#include <aidge/operator/Transpose.hpp>
#include <aidge/operator/Where.hpp>

#include "kernel.hpp"
#include "layers.hpp"
#include "windows.hpp"

namespace tenon_aidge {

template <class Op>
void add(Translation translation) {
    translations[Op::Type] = std::move(translation);
    Op::registry()[backend_name] = Kernel::create;
}

/// Other meta-operators run part by part, under Aidge's scheduler for them.
inline void add_whole(const std::string &type) {
    Aidge::MetaOperator_Op::registry()[{backend_name, type}][Aidge::ImplSpec()] = Kernel::create;
}

template <Aidge::DimIdx_t Axes>
void add_windows() {
    using namespace Aidge;
    add<Conv_Op<Axes>>(conv<Axes>);
    add<ConvTranspose_Op<Axes>>(transposed_conv<Axes>);
    add<MaxPooling_Op<Axes>>(max_pool<Axes>);
    add<AvgPooling_Op<Axes>>(average_pool<Axes>);
    if constexpr (Axes < 3) add<ConvDepthWise_Op<Axes>>(depthwise_conv<Axes>);
    for (const char *type :
         {"Conv", "ConvDepthWise", "ConvTranspose", "MaxPooling", "AvgPooling"}) {
        add_whole(std::string("Padded") + type + std::to_string(Axes) + "D");
    }
}

inline void add_elementwise() {
    using namespace Aidge;
    add<Abs_Op>(same("Abs"));
    add<Add_Op>(same("Add"));
    add<And_Op>(same("And"));
    add<Asin_Op>(same("Asin"));
    add<Atan_Op>(same("Atan"));
    add<Ceil_Op>(same("Ceil"));
    add<Clip_Op>(clip);
    add<Cos_Op>(same("Cos"));
    add<Cosh_Op>(same("Cosh"));
    add<Div_Op>(same("Div"));
    add<Dropout_Op>(dropout);
    add<Equal_Op>(same("Equal"));
    add<Erf_Op>(same("Erf"));
    add<Exp_Op>(same("Exp"));
    add<Floor_Op>(same("Floor"));
    add<Greater_Op>(same("Greater"));
    add<GreaterOrEqual_Op>(same("GreaterOrEqual"));
    add<HardSigmoid_Op>(same("HardSigmoid", {{"alpha", "alpha"}, {"beta", "beta"}}));
    add<LeakyReLU_Op>(same("LeakyRelu", {{"negative_slope", "alpha"}}));
    add<Less_Op>(same("Less"));
    add<LessOrEqual_Op>(same("LessOrEqual"));
    add<Ln_Op>(same("Log"));
    add<Max_Op>(same("Max"));
    add<Min_Op>(same("Min"));
    add<Mul_Op>(same("Mul"));
    add<Neg_Op>(same("Neg"));
    add<Not_Op>(same("Not"));
    add<Pow_Op>(same("Pow"));
    add<ReLU_Op>(same("Relu"));
    add<Reciprocal_Op>(same("Reciprocal"));
    add<Sigmoid_Op>(same("Sigmoid"));
    add<Sin_Op>(same("Sin"));
    add<Sinh_Op>(same("Sinh"));
    add<Sqrt_Op>(same("Sqrt"));
    add<Sub_Op>(same("Sub"));
    add<Sum_Op>(same("Sum"));
    add<Tan_Op>(same("Tan"));
    add<Tanh_Op>(same("Tanh"));
    add<Where_Op>(same("Where"));
    add_whole("HardSwish");
    // Only as a part of that. Alone it keeps Aidge's kernel, which has rules for scheduling.
    translations["Identity"] = same("Identity");
}

/// Aidge has kernels for every backend for Reshape, Slice, Gather, Cast and their like.
inline void add_operators() {
    using namespace Aidge;
    add_windows<1>();
    add_windows<2>();
    add_windows<3>();
    add_elementwise();
    add<ArgMax_Op>(arg_max);
    add<BatchNorm_Op<2>>(batch_norm);
    add<Concat_Op>(along_axis("Concat"));
    add<Expand_Op>(same("Expand"));
    add<FC_Op>(fully_connected);
    add<GlobalAveragePooling_Op>(global_average_pool);
    add<InstanceNorm_Op>(instance_norm);
    add<LogSoftmax_Op>(along_axis("LogSoftmax"));
    add<LRN_Op>(local_response_norm);
    add<MatMul_Op>(matrix_product);
    add<Pad_Op>(pad);
    add<ReduceMax_Op>(reduction("ReduceMax"));
    add<ReduceMean_Op>(mean);
    add<ReduceMin_Op>(reduction("ReduceMin"));
    add<ReduceSum_Op>(reduction("ReduceSum"));
    add<Resize_Op>(resize);
    add<Softmax_Op>(along_axis("Softmax"));
    add<Transpose_Op>(transpose);
}

/// A tensor may hold any dtype that Aidge's own can, even one that no kernel reads.
inline void add_tensors() {
    for (const auto &key : Aidge::Registrar<Aidge::Tensor>::getKeys()) {
        if (std::get<std::string>(key) != "cpu") continue;
        const auto dtype = std::get<Aidge::DataType>(key);
        Aidge::Tensor::registry()[{backend_name, dtype}] =
            [dtype](Aidge::DeviceIdx_t device, const std::vector<Aidge::DimSize_t> &dims) {
                require(device == 0, "the tenon backend has only device 0, which is the CPU");
                return std::make_shared<Storage>(dtype, dims);
            };
    }
}

}  // namespace tenon_aidge
