// oneDNN behind a C interface. A program is a list of primitives with their arguments bound, so
// running it costs nothing but oneDNN's own calls.

#include <omp.h>

#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "oneapi/dnnl/dnnl.hpp"

using dnnl::memory;

// Mirrored in peers/onednn.py.
struct Tensor {
  void* data;
  int64_t type;
  int64_t rank;
  int64_t shape[8];
  int64_t strides[8];
};

struct Step {
  dnnl::primitive primitive;
  std::vector<memory> memories;
  std::vector<dnnl_exec_arg_t> arguments;

  void Run(const dnnl::stream& stream) const {
    dnnl_primitive_execute(primitive.get(), stream.get(), static_cast<int>(arguments.size()),
                           arguments.data());
  }
};

// Steps that run in turn, each on every thread, or else side by side, each on one thread.
struct Stage {
  bool side_by_side;
  std::vector<Step> steps;
};

struct Program {
  std::vector<Stage> stages = {{false, {}}};
};

namespace {

const int kThreads = omp_get_max_threads();
const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);

dnnl::stream& Stream() {
  thread_local dnnl::stream stream(kEngine);
  return stream;
}

memory::dims Dims(const int64_t* values, int64_t count) { return {values, values + count}; }

memory Wrap(const Tensor& tensor) {
  const memory::desc desc(Dims(tensor.shape, tensor.rank),
                          static_cast<memory::data_type>(tensor.type),
                          Dims(tensor.strides, tensor.rank));
  return {desc, kEngine, tensor.data};
}

// Steps that run side by side cannot share the library's scratchpad.
dnnl::primitive_attr Attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

void Append(Program& program, const dnnl::primitive_desc_base& desc,
            std::unordered_map<int, memory> arguments) {
  // These take seconds on our cases and never come near the other peers.
  if (std::string(desc.impl_info_str()).starts_with("ref")) {
    throw std::runtime_error("only a reference implementation");
  }
  arguments[DNNL_ARG_SCRATCHPAD] = memory(desc.scratchpad_desc(), kEngine);
  Step step{dnnl::primitive(desc.get()), {}, {}};
  for (const auto& [role, value] : arguments) {
    step.memories.push_back(value);
    step.arguments.push_back({role, value.get()});
  }
  program.stages.back().steps.push_back(step);
}

// Returns null, or why `build` failed. A primitive takes its thread count from its creation.
template <typename Build>
const char* Attempt(const Program& program, Build build) {
  static std::string error;
  error.clear();
  omp_set_num_threads(program.stages.back().side_by_side ? 1 : kThreads);
  try {
    build();
  } catch (const dnnl::error& failure) {
    error = failure.status == dnnl_unimplemented ? "unimplemented" : failure.what();
  } catch (const std::exception& failure) {
    error = failure.what();
  }
  omp_set_num_threads(kThreads);
  return error.empty() ? nullptr : error.c_str();
}

}  // namespace

extern "C" {

Program* NewProgram() { return new Program; }

void DeleteProgram(Program* program) { delete program; }

void BeginStage(Program* program, int side_by_side) {
  program->stages.push_back({side_by_side != 0, {}});
}

const char* AddReorder(Program* program, const Tensor* from, const Tensor* to) {
  return Attempt(*program, [&] {
    const memory src = Wrap(*from), dst = Wrap(*to);
    Append(*program, dnnl::reorder::primitive_desc(src, dst, Attributes()),
           {{DNNL_ARG_FROM, src}, {DNNL_ARG_TO, dst}});
  });
}

const char* AddMatmul(Program* program, const Tensor* a, const Tensor* b, const Tensor* bias,
                      const Tensor* out, const Tensor* b_scale, int pack, int activation) {
  return Attempt(*program, [&] {
    const memory src = Wrap(*a), dst = Wrap(*out);
    const memory addend = bias ? Wrap(*bias) : memory(memory::desc(), kEngine);
    memory weights = Wrap(*b);
    dnnl::primitive_attr attributes = Attributes();
    if (activation != dnnl_alg_kind_undef) {
      dnnl::post_ops epilogue;
      const float alpha = activation == dnnl_eltwise_swish ? 1 : 0;
      epilogue.append_eltwise(static_cast<dnnl::algorithm>(activation), alpha, 0);
      attributes.set_post_ops(epilogue);
    }
    if (b_scale) {
      attributes.set_scales_mask(DNNL_ARG_WEIGHTS, b_scale->shape[0] == 1 ? 0 : 1 << (b->rank - 1));
    }
    const memory::desc given = weights.get_desc();
    const memory::desc any(given.get_dims(), given.get_data_type(), memory::format_tag::any);
    const dnnl::matmul::primitive_desc desc(kEngine, src.get_desc(), pack ? any : given,
                                            addend.get_desc(), dst.get_desc(), attributes);
    if (pack) {
      memory packed(desc.weights_desc(), kEngine);
      dnnl::reorder(weights, packed).execute(Stream(), weights, packed);
      weights = packed;
    }
    std::unordered_map<int, memory> arguments = {
        {DNNL_ARG_SRC, src}, {DNNL_ARG_WEIGHTS, weights}, {DNNL_ARG_DST, dst}};
    if (bias) arguments[DNNL_ARG_BIAS] = addend;
    if (b_scale) arguments[DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS] = Wrap(*b_scale);
    Append(*program, desc, arguments);
  });
}

// `window` holds strides, kernel, gaps, left padding and right padding, one after another.
const char* AddPooling(Program* program, const Tensor* x, const Tensor* out, int algorithm,
                       const int64_t* window) {
  return Attempt(*program, [&] {
    const memory src = Wrap(*x), dst = Wrap(*out);
    const int64_t axes = x->rank - 2;
    const auto row = [&](int index) { return Dims(window + index * axes, axes); };
    const dnnl::pooling_forward::primitive_desc desc(
        kEngine, dnnl::prop_kind::forward_inference, static_cast<dnnl::algorithm>(algorithm),
        src.get_desc(), dst.get_desc(), row(0), row(1), row(2), row(3), row(4), Attributes());
    Append(*program, desc, {{DNNL_ARG_SRC, src}, {DNNL_ARG_DST, dst}});
  });
}

const char* AddReduction(Program* program, const Tensor* x, const Tensor* out, int algorithm) {
  return Attempt(*program, [&] {
    const memory src = Wrap(*x), dst = Wrap(*out);
    const dnnl::reduction::primitive_desc desc(kEngine, static_cast<dnnl::algorithm>(algorithm),
                                               src.get_desc(), dst.get_desc(), 0, 0, Attributes());
    Append(*program, desc, {{DNNL_ARG_SRC, src}, {DNNL_ARG_DST, dst}});
  });
}

void RunProgram(const Program* program) {
  for (const Stage& stage : program->stages) {
    if (stage.side_by_side) {
#pragma omp parallel for schedule(dynamic, 1 + stage.steps.size() / (16 * kThreads))
      for (const Step& step : stage.steps) step.Run(Stream());
    } else {
      for (const Step& step : stage.steps) step.Run(Stream());
    }
  }
}

}  // extern "C"
