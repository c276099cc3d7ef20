// CUTLASS's statuses. Part of cutlass.hpp.

#ifndef TENON_COMPAT_CUTLASS_STATUS_HPP
#define TENON_COMPAT_CUTLASS_STATUS_HPP

#include "../notice.hpp"

namespace tenon::compat::cutlass {

enum class Status {
    kSuccess,
    kErrorMisalignedOperand,
    kErrorInvalidDataType,
    kErrorInvalidLayout,
    kErrorInvalidProblem,
    kErrorNotSupported,
    kErrorWorkspaceNull,
    kErrorInternal,
    kErrorArchMismatch,
    kErrorInsufficientDriver,
    kErrorMemoryAllocation,
    kInvalid,
};

/// The kind of failure. tenon_last_error has its cause.
inline const char *cutlassGetStatusString(Status status) {
    switch (status) {
    case Status::kSuccess: return "Success";
    case Status::kErrorMisalignedOperand: return "Error: an operand is misaligned";
    case Status::kErrorInvalidDataType: return "Error: the data type is invalid";
    case Status::kErrorInvalidLayout: return "Error: the layout is invalid";
    case Status::kErrorInvalidProblem: return "Error: the problem is invalid";
    case Status::kErrorNotSupported: return "Error: the problem is not supported";
    case Status::kErrorWorkspaceNull: return "Error: the workspace is null";
    case Status::kErrorInternal: return "Error: the run failed";
    case Status::kErrorArchMismatch: return "Error: the GPU is of another architecture";
    case Status::kErrorInsufficientDriver: return "Error: the driver is too old";
    case Status::kErrorMemoryAllocation: return "Error: an allocation failed";
    case Status::kInvalid: break;
    }
    return "Error: that is not a status";
}

namespace internal {

/// Does some work, and turns what it throws into a status.
template <class Work>
Status attempt(Work work) {
    switch (support::status_of(work)) {
    case TENON_OK: return Status::kSuccess;
    case TENON_INVALID_ARGUMENT: return Status::kErrorInvalidProblem;
    case TENON_UNSUPPORTED: return Status::kErrorNotSupported;
    case TENON_OUT_OF_MEMORY: return Status::kErrorMemoryAllocation;
    default: return Status::kErrorInternal;
    }
}

inline Status failure(Status status, const char *cause) {
    tenon_set_last_error(cause);
    return status;
}

}  // namespace internal

}  // namespace tenon::compat::cutlass

#endif  // TENON_COMPAT_CUTLASS_STATUS_HPP
