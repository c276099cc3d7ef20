// Writes model.onnx and input.npy for the examples. The model gives the mean of each channel of
// "input", a float tensor of shape [1, 3, 224, 224], which the npy file fills with ones.

#include "check.h"

// Protobuf: each field is a tag, and then a number or a length with that many bytes.
static const char model[] =
    "\x08\x08"                                              // ir_version: 8
    "\x42\x02\x10\x11"                                      // opset_import { version: 17 }
    "\x3a\x4d"                                              // graph {
    "\x0a\x20"                                              //   node {
    "\x0a\x05" "input" "\x12\x04" "mean"                    //     input, output
    "\x22\x11" "GlobalAveragePool"                          //     op_type }
    "\x5a\x21" "\x0a\x05" "input"                           //   input { name
    "\x12\x18\x0a\x16\x08\x01"                              //     type { tensor { float
    "\x12\x12\x0a\x02\x08\x01\x0a\x02\x08\x03"              //       shape { 1, 3,
    "\x0a\x03\x08\xe0\x01\x0a\x03\x08\xe0\x01"              //         224, 224 } } } }
    "\x62\x06\x0a\x04" "mean";                              //   output { name } }

int main(void) {
    FILE *file = fopen("model.onnx", "wb");
    CHECK(file != NULL && fwrite(model, sizeof model - 1, 1, file) == 1 && fclose(file) == 0);

    const int64_t shape[] = {1, 3, 224, 224};
    tenon_tensor *input;
    OK(tenon_tensor_create(NULL, TENON_DTYPE_F32, shape, 4, &input));
    float *values = floats(input, 3 * 224 * 224);
    for (int i = 0; i < 3 * 224 * 224; i++) values[i] = 1;
    OK(tenon_tensor_save_npy(input, "input.npy"));
    tenon_tensor_destroy(input);
    return 0;
}
