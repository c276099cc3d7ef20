// FastDeploy's enumerations. Part of fastdeploy.hpp.

#ifndef TENON_COMPAT_FASTDEPLOY_ENUMS_HPP
#define TENON_COMPAT_FASTDEPLOY_ENUMS_HPP

#include <ostream>
#include <string>

#include "reports.hpp"

namespace tenon::compat::fastdeploy {

enum ModelFormat : int { PADDLE, ONNX };

/// For IPU, groups of the CPU's cores stand in.
enum Device : int { CPU, GPU, IPU };

/// The engine that was asked for. Tenon stands in for each.
enum Backend : int { UNKNOWN, ORT, TRT, PDINFER, OPENVINO };

/// Each has the number of Tenon's dtype.
enum FDDataType : int {
    BOOL = TENON_DTYPE_BOOL,
    INT8 = TENON_DTYPE_I8,
    INT16 = TENON_DTYPE_I16,
    INT32 = TENON_DTYPE_I32,
    INT64 = TENON_DTYPE_I64,
    UINT8 = TENON_DTYPE_U8,
    FP16 = TENON_DTYPE_F16,
    FP32 = TENON_DTYPE_F32,
    FP64 = TENON_DTYPE_F64,
    UNKNOWN1 = TENON_DTYPE_UNKNOWN,
};

namespace internal {

struct EnumName {
    int value;
    const char *name;
};

inline constexpr EnumName format_names[] = {{PADDLE, "PADDLE"}, {ONNX, "ONNX"}};
inline constexpr EnumName device_names[] = {{CPU, "CPU"}, {GPU, "GPU"}, {IPU, "IPU"}};
inline constexpr EnumName backend_names[] = {
    {UNKNOWN, "UNKNOWN"}, {ORT, "ORT"}, {TRT, "TRT"}, {PDINFER, "PDINFER"}, {OPENVINO, "OPENVINO"}};
inline constexpr EnumName dtype_names[] = {
    {BOOL, "BOOL"},   {INT8, "INT8"}, {INT16, "INT16"}, {INT32, "INT32"}, {INT64, "INT64"},
    {UINT8, "UINT8"}, {FP16, "FP16"}, {FP32, "FP32"},   {FP64, "FP64"},   {UNKNOWN1, "UNKNOWN1"}};

/// It is null for a number that is no member.
template <size_t count>
const char *name_in(const EnumName (&names)[count], int value) {
    for (const EnumName &member : names) {
        if (member.value == value) return member.name;
    }
    return nullptr;
}

template <size_t count>
std::string member_text(const char *type, const EnumName (&names)[count], int value) {
    const char *name = name_in(names, value);
    return std::string(type) + "::" + (name ? name : std::to_string(value));
}

template <size_t count>
void expect_member(const std::string &what, const EnumName (&names)[count], int value) {
    if (name_in(names, value)) return;
    refuse(what + " is " + std::to_string(value) + ", which is not a member of its enum");
}

inline FDDataType data_type_of(tenon_dtype dtype) {
    return name_in(dtype_names, dtype) ? static_cast<FDDataType>(dtype) : UNKNOWN1;
}

}  // namespace internal

inline std::string Str(ModelFormat format) {
    return internal::member_text("ModelFormat", internal::format_names, format);
}

inline std::string Str(Device device) {
    return internal::member_text("Device", internal::device_names, device);
}

inline std::string Str(Backend backend) {
    return internal::member_text("Backend", internal::backend_names, backend);
}

inline std::string Str(FDDataType dtype) {
    return internal::member_text("FDDataType", internal::dtype_names, dtype);
}

inline std::ostream &operator<<(std::ostream &out, ModelFormat value) { return out << Str(value); }
inline std::ostream &operator<<(std::ostream &out, Device value) { return out << Str(value); }
inline std::ostream &operator<<(std::ostream &out, Backend value) { return out << Str(value); }
inline std::ostream &operator<<(std::ostream &out, FDDataType value) { return out << Str(value); }

/// The bytes in one element, or 0 if the dtype is unknown.
inline int32_t FDDataTypeSize(FDDataType dtype) {
    return static_cast<int32_t>(tenon_dtype_bytes(dtype));
}

}  // namespace tenon::compat::fastdeploy

#endif  // TENON_COMPAT_FASTDEPLOY_ENUMS_HPP
