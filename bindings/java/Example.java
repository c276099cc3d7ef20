// Runs an ONNX model and samples a graph, through the foreign-function API of Java 22 and later.
//
//     java --enable-native-access=ALL-UNNAMED Example.java MODEL.onnx EDGES.txt

import static java.lang.foreign.MemoryLayout.PathElement.groupElement;
import static java.lang.foreign.MemorySegment.NULL;
import static java.lang.foreign.ValueLayout.*;

import java.lang.foreign.*;
import java.util.*;

/** Closing it destroys every handle that it made. */
@SuppressWarnings("restricted")
public final class Example implements AutoCloseable {
  static final SymbolLookup LIBRARY = SymbolLookup.libraryLookup("libtenon.so.0", Arena.global());
  static final int F32 = 1, I64 = 7;
  static final StructLayout VALUE_INFO = MemoryLayout.structLayout(
      JAVA_LONG.withName("struct_size"), ADDRESS.withName("name"), ADDRESS.withName("shape"),
      JAVA_LONG.withName("rank"), JAVA_INT.withName("dtype"), JAVA_INT.withName("has_shape"));

  final Arena arena = Arena.ofConfined();

  /**
   * Calls tenon_NAME. An int stands for int32_t, a long for size_t, and a segment for a pointer.
   * A program that calls often would keep each function's handle in a static final field.
   */
  static Object invoke(MemoryLayout result, String name, Object... arguments) {
    var layouts = new MemoryLayout[arguments.length];
    Arrays.setAll(layouts, i -> layoutOf(arguments[i]));
    var type = result == null ? FunctionDescriptor.ofVoid(layouts)
                              : FunctionDescriptor.of(result, layouts);
    var function = LIBRARY.find("tenon_" + name).orElseThrow();
    try {
      return Linker.nativeLinker().downcallHandle(function, type).invokeWithArguments(arguments);
    } catch (Throwable error) {
      throw new AssertionError(error);
    }
  }

  static MemoryLayout layoutOf(Object argument) {
    return argument instanceof Integer ? JAVA_INT : argument instanceof Long ? JAVA_LONG : ADDRESS;
  }

  /** Calls a function that returns a status, and throws if it failed. */
  static void call(String name, Object... arguments) {
    if ((int) invoke(JAVA_INT, name, arguments) != 0) {
      var message = (MemorySegment) invoke(ADDRESS, "last_error");
      throw new IllegalStateException(message.reinterpret(Long.MAX_VALUE).getString(0));
    }
  }

  /** Calls a function that gives a handle of this type through its last parameter. */
  MemorySegment make(String type, String name, Object... arguments) {
    var out = arena.allocate(ADDRESS);
    var all = Arrays.copyOf(arguments, arguments.length + 1);
    all[arguments.length] = out;
    call(name, all);
    return out.get(ADDRESS, 0).reinterpret(arena, it -> invoke(null, type + "_destroy", it));
  }

  MemorySegment newTensor(int dtype, long... shape) {
    var sizes = arena.allocateFrom(JAVA_LONG, shape);
    return make("tensor", "tensor_create", NULL, dtype, sizes, (long) shape.length);
  }

  /** A view of a tensor's memory. */
  MemorySegment elements(MemorySegment tensor, int dtype, ValueLayout element) {
    MemorySegment data = arena.allocate(ADDRESS), count = arena.allocate(JAVA_LONG);
    call("tensor_data", tensor, dtype, data, count);
    long bytes = count.get(JAVA_LONG, 0) * element.byteSize();
    return data.get(ADDRESS, 0).reinterpret(bytes, arena, null);
  }

  static long offset(String field) {
    return VALUE_INFO.byteOffset(groupElement(field));
  }

  /** Gives 0, 1, 2... to a model with one float32 input, and prints its first output. */
  void runModel(String path) {
    var graph = make("graph", "graph_load_onnx", NULL, arena.allocateFrom(path));
    var session = make("session", "session_create", NULL, graph, NULL);

    var info = arena.allocate(VALUE_INFO);
    invoke(null, "value_info_init", info, info.byteSize());
    call("session_input_at", session, 0L, info);
    long rank = info.get(JAVA_LONG, offset("rank"));
    long[] shape =
        info.get(ADDRESS, offset("shape")).reinterpret(rank * Long.BYTES).toArray(JAVA_LONG);
    Arrays.setAll(shape, axis -> shape[axis] < 0 ? 1 : shape[axis]); // A free size is negative.
    var input = newTensor(F32, shape);
    var values = elements(input, F32, JAVA_FLOAT);
    for (long i = 0; i < values.byteSize() / Float.BYTES; i++) {
      values.setAtIndex(JAVA_FLOAT, i, (float) i);
    }

    var inputs = make("tensor_map", "tensor_map_create");
    call("tensor_map_set", inputs, info.get(ADDRESS, offset("name")), input);
    var outputs = make("tensor_map", "session_run", session, inputs);
    var output = make("tensor", "tensor_map_get_at", outputs, 0L);
    float[] result = elements(output, F32, JAVA_FLOAT).toArray(JAVA_FLOAT);
    System.out.println("output: " + Arrays.toString(result).replace(",", ""));
  }

  long[] ids(MemorySegment batch, String name) {
    var tensor = make("tensor", "tensor_map_get", batch, arena.allocateFrom(name));
    return elements(tensor, I64, JAVA_LONG).toArray(JAVA_LONG);
  }

  /** Draws two hops of neighbours from nodes 0 and 1, and prints the edges. */
  void sampleGraph(String path) {
    var csr = make("csr", "csr_read_edges", NULL, arena.allocateFrom(path), NULL);
    var fanouts = arena.allocateFrom(JAVA_LONG, 3, 2);
    var sampler = make("neighbor_sampler", "neighbor_sampler_create", NULL, csr, fanouts, 2L, NULL);
    var seeds = newTensor(I64, 2);
    elements(seeds, I64, JAVA_LONG).copyFrom(MemorySegment.ofArray(new long[] {0, 1}));

    var batch = make("tensor_map", "neighbor_sampler_sample", sampler, seeds, NULL);
    long[] nodes = ids(batch, "nodes"), rows = ids(batch, "rows"), cols = ids(batch, "cols");
    for (int i = 0; i < rows.length; i++) {
      System.out.println(nodes[(int) rows[i]] + " -> " + nodes[(int) cols[i]]);
    }
  }

  @Override
  public void close() {
    arena.close();
  }

  public static void main(String[] arguments) {
    if (arguments.length != 2) {
      System.err.println("usage: java Example.java MODEL.onnx EDGES.txt");
      System.exit(1);
    }
    try (var example = new Example()) {
      example.runModel(arguments[0]);
      example.sampleGraph(arguments[1]);
    }
  }
}
