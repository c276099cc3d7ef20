// Runs an ONNX model and samples a graph, through cgo. pkg-config finds the installed library.
//
//	go run . MODEL.onnx EDGES.txt
package main

// #cgo pkg-config: tenon
// #include <stdlib.h>
// #include <tenon.h>
import "C"

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"unsafe"
)

func check(status C.tenon_status) {
	if status != C.TENON_OK {
		log.Fatal(C.GoString(C.tenon_last_error()))
	}
}

// elements views a tensor's memory, which is Tenon's, for as long as the tensor lives.
func elements[T any](tensor *C.tenon_tensor, dtype C.tenon_dtype) []T {
	var data unsafe.Pointer
	var count C.size_t
	check(C.tenon_tensor_data(tensor, dtype, &data, &count))
	return unsafe.Slice((*T)(data), count)
}

// newTensor allocates in Tenon, since C may not keep a pointer to Go's memory.
func newTensor(dtype C.tenon_dtype, shape []C.int64_t) (tensor *C.tenon_tensor) {
	check(C.tenon_tensor_create(nil, dtype, unsafe.SliceData(shape), C.size_t(len(shape)), &tensor))
	return tensor
}

// runModel gives 0, 1, 2... to a model with one float32 input, and prints its first output.
func runModel(path string) {
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	var graph *C.tenon_graph
	check(C.tenon_graph_load_onnx(nil, cPath, &graph))
	defer C.tenon_graph_destroy(graph)
	var session *C.tenon_session
	check(C.tenon_session_create(nil, graph, nil, &session))
	defer C.tenon_session_destroy(session)

	var info C.tenon_value_info
	C.tenon_value_info_init(&info, C.sizeof_tenon_value_info)
	check(C.tenon_session_input_at(session, 0, &info))
	var shape []C.int64_t
	for _, size := range unsafe.Slice(info.shape, info.rank) {
		if size == C.TENON_ANY_SIZE {
			size = 1
		}
		shape = append(shape, size)
	}
	input := newTensor(C.TENON_DTYPE_F32, shape)
	defer C.tenon_tensor_destroy(input)
	values := elements[float32](input, C.TENON_DTYPE_F32)
	for i := range values {
		values[i] = float32(i)
	}

	var inputs, outputs *C.tenon_tensor_map
	check(C.tenon_tensor_map_create(&inputs))
	defer C.tenon_tensor_map_destroy(inputs)
	check(C.tenon_tensor_map_set(inputs, info.name, input))
	check(C.tenon_session_run(session, inputs, &outputs))
	defer C.tenon_tensor_map_destroy(outputs)

	var output *C.tenon_tensor
	check(C.tenon_tensor_map_get_at(outputs, 0, &output))
	defer C.tenon_tensor_destroy(output)
	fmt.Println("output:", elements[float32](output, C.TENON_DTYPE_F32))
}

// ids copies one of a batch's arrays.
func ids(batch *C.tenon_tensor_map, name string) []int64 {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	var tensor *C.tenon_tensor
	check(C.tenon_tensor_map_get(batch, cName, &tensor))
	defer C.tenon_tensor_destroy(tensor)
	return slices.Clone(elements[int64](tensor, C.TENON_DTYPE_I64))
}

// sampleGraph draws two hops of neighbours from nodes 0 and 1, and prints the edges.
func sampleGraph(path string) {
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	var csr *C.tenon_csr
	check(C.tenon_csr_read_edges(nil, cPath, nil, &csr))
	defer C.tenon_csr_destroy(csr)
	fanouts := []C.int64_t{3, 2}
	var sampler *C.tenon_neighbor_sampler
	check(C.tenon_neighbor_sampler_create(nil, csr, &fanouts[0], C.size_t(len(fanouts)), nil, &sampler))
	defer C.tenon_neighbor_sampler_destroy(sampler)

	seeds := newTensor(C.TENON_DTYPE_I64, []C.int64_t{2})
	defer C.tenon_tensor_destroy(seeds)
	copy(elements[int64](seeds, C.TENON_DTYPE_I64), []int64{0, 1})
	var batch *C.tenon_tensor_map
	check(C.tenon_neighbor_sampler_sample(sampler, seeds, nil, &batch))
	defer C.tenon_tensor_map_destroy(batch)

	nodes, cols := ids(batch, "nodes"), ids(batch, "cols")
	for i, row := range ids(batch, "rows") {
		fmt.Println(nodes[row], "->", nodes[cols[i]])
	}
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: go run . MODEL.onnx EDGES.txt")
	}
	// Each thread has its own last error, so the goroutine must not move before it reads that.
	runtime.LockOSThread()
	runModel(os.Args[1])
	sampleGraph(os.Args[2])
}
