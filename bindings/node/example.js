// Runs an ONNX model and samples a graph, through the koffi package.
//
//     npm ci
//     node example.js MODEL.onnx EDGES.txt

import koffi from "koffi";

const library = koffi.load("libtenon.so.0");
const F32 = { code: 1, Array: Float32Array };
const I64 = { code: 7, Array: BigInt64Array };

const ValueInfo = koffi.struct("tenon_value_info", {
  struct_size: "size_t",
  name: "const char *",
  shape: "const int64_t *",
  rank: "size_t",
  dtype: "int32_t",
  has_shape: "int32_t",
});

const lastError = library.func("const char *tenon_last_error()");
const valueInfoInit = library.func("void tenon_value_info_init(void *, size_t)");

/** Declares a function that returns a status, and makes it throw instead. */
function declare(name, ...parameters) {
  const call = library.func(`tenon_${name}`, "int32_t", parameters);
  return (...args) => {
    if (call(...args) !== 0) throw new Error(lastError());
  };
}

/** Declares a function that gives a handle through its last parameter, and makes it return that. */
function declareMaker(name, ...parameters) {
  const call = declare(name, ...parameters, koffi.out("void **"));
  return (...args) => {
    const handle = [null];
    call(...args, handle);
    return handle[0];
  };
}

const destroy = (type, handle) => library.func(`void tenon_${type}_destroy(void *)`)(handle);

const [P, SIZES] = ["void *", ["const int64_t *", "size_t"]];
const tensorCreate = declareMaker("tensor_create", P, "int32_t", ...SIZES);
const tensorData = declare(
  "tensor_data",
  P,
  "int32_t",
  koffi.out("void **"),
  koffi.out("size_t *"),
);
const mapCreate = declareMaker("tensor_map_create");
const mapSet = declare("tensor_map_set", P, "str", P);
const mapGet = declareMaker("tensor_map_get", P, "str");
const mapGetAt = declareMaker("tensor_map_get_at", P, "size_t");
const loadOnnx = declareMaker("graph_load_onnx", P, "str");
const sessionCreate = declareMaker("session_create", P, P, P);
const sessionInputAt = declare("session_input_at", P, "size_t", P);
const sessionRun = declareMaker("session_run", P, P);
const readEdges = declareMaker("csr_read_edges", P, "str", P);
const samplerCreate = declareMaker("neighbor_sampler_create", P, P, ...SIZES, P);
const samplerSample = declareMaker("neighbor_sampler_sample", P, P, P);

/** A typed array over a tensor's memory, which is valid for as long as the tensor lives. */
function elements(tensor, dtype) {
  const [data, count] = [[null], [0]];
  tensorData(tensor, dtype.code, data, count);
  if (count[0] === 0) return new dtype.Array();
  return new dtype.Array(koffi.view(data[0], count[0] * dtype.Array.BYTES_PER_ELEMENT));
}

/** Copies a tensor's elements out, and destroys it. */
function take(tensor, dtype) {
  const copy = elements(tensor, dtype).slice();
  destroy("tensor", tensor);
  return copy;
}

function firstInput(session) {
  const bytes = Buffer.alloc(ValueInfo.size);
  valueInfoInit(bytes, bytes.length);
  sessionInputAt(session, 0, bytes);
  const { name, shape, rank } = koffi.decode(bytes, ValueInfo);
  const sizes = rank === 0 ? [] : koffi.decode(shape, "int64_t", rank);
  // A free size is negative.
  return { name, shape: Array.from(sizes, (size) => (size < 0 ? 1 : size)) };
}

/** Gives 0, 1, 2... to a model with one float32 input, and prints its first output. */
function runModel(path) {
  const graph = loadOnnx(null, path);
  const session = sessionCreate(null, graph, null);
  const { name, shape } = firstInput(session);
  const input = tensorCreate(null, F32.code, shape, shape.length);
  elements(input, F32).forEach((_, i, values) => (values[i] = i));

  const inputs = mapCreate();
  mapSet(inputs, name, input);
  const outputs = sessionRun(session, inputs);
  console.log(`output: [${take(mapGetAt(outputs, 0), F32).join(" ")}]`);

  destroy("tensor_map", outputs);
  destroy("tensor_map", inputs);
  destroy("tensor", input);
  destroy("session", session);
  destroy("graph", graph);
}

/** Draws two hops of neighbours from nodes 0 and 1, and prints the edges. */
function sampleGraph(path) {
  const csr = readEdges(null, path, null);
  const fanouts = [3, 2];
  const sampler = samplerCreate(null, csr, fanouts, fanouts.length, null);
  const seeds = tensorCreate(null, I64.code, [2], 1);
  elements(seeds, I64).set([0n, 1n]);

  const batch = samplerSample(sampler, seeds, null);
  const [nodes, rows, cols] = ["nodes", "rows", "cols"].map((key) => take(mapGet(batch, key), I64));
  rows.forEach((row, i) => console.log(`${nodes[row]} -> ${nodes[cols[i]]}`));

  destroy("tensor_map", batch);
  destroy("tensor", seeds);
  destroy("neighbor_sampler", sampler);
  destroy("csr", csr);
}

if (process.argv.length !== 4) {
  console.error("usage: node example.js MODEL.onnx EDGES.txt");
  process.exit(1);
}
runModel(process.argv[2]);
sampleGraph(process.argv[3]);
