// A stand-in for the CUDA driver that has two devices, and only their contexts. A context is its
// device's handle, and stream 1000 + N belongs to device N.

#include <stdint.h>

enum { OK = 0, INVALID_DEVICE = 101, INVALID_CONTEXT = 201, INVALID_HANDLE = 400 };
enum { COUNT = 2, FIRST_DEVICE = 70, FIRST_STREAM = 1000 };

static __thread intptr_t stack[8];
static __thread int top;
int references[COUNT];

int cuInit(unsigned flags) { return OK; }
int cuDriverGetVersion(int *version) { return *version = 12080, OK; }
int cuDeviceGetCount(int *count) { return *count = COUNT, OK; }
int cuCtxGetCurrent(intptr_t *context) { return *context = stack[top], OK; }
int cuCtxSetCurrent(intptr_t context) { return stack[top] = context, OK; }
int cuCtxPushCurrent_v2(intptr_t context) { return stack[++top] = context, OK; }
int cuCtxPopCurrent_v2(intptr_t *context) { return *context = stack[top--], OK; }
int cuDevicePrimaryCtxRelease_v2(int device) { return references[device - FIRST_DEVICE]--, OK; }

int cuDeviceGet(int *device, int index) {
    *device = FIRST_DEVICE + index;
    return index >= 0 && index < COUNT ? OK : INVALID_DEVICE;
}

int cuDevicePrimaryCtxRetain(intptr_t *context, int device) {
    references[device - FIRST_DEVICE]++;
    *context = device;
    return OK;
}

int cuCtxGetDevice(int *device) {
    *device = (int)stack[top];
    return stack[top] ? OK : INVALID_CONTEXT;
}

int cuStreamGetCtx(intptr_t stream, intptr_t *context) {
    *context = FIRST_DEVICE + stream - FIRST_STREAM;
    return stream >= FIRST_STREAM && stream < FIRST_STREAM + COUNT ? OK : INVALID_HANDLE;
}

int cuGetErrorName(int status, const char **name) {
    *name = status == INVALID_HANDLE ? "CUDA_ERROR_INVALID_HANDLE" : "CUDA_ERROR_UNKNOWN";
    return OK;
}
