// Each candidate of cuBLASLt's heuristic is a configuration, named by its public attributes. A
// stored one is built only if this version of the library offers it again for the problem, and
// checks it.
#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "dnn/cuda/matmul/gemm_steps.h"

namespace opsel::dnn::cuda {
namespace {

constexpr auto kLibrary = GemmSteps::Library::kLt;
constexpr int kMostCandidates = 8;

using Candidate = cublasLtMatmulHeuristicResult_t;

template <class Object, class Attribute, class Value>
void set(cublasStatus_t (*setter)(Object*, Attribute, const void*, std::size_t), Object& object,
         Attribute attribute, const Value& value) {
  check(setter(&object, attribute, &value, sizeof value), "describe a product");
}

cublasLtEpilogue_t epilogue_of(const GemmSteps& steps) {
  const bool has_bias = steps.fuses_bias();
  switch (steps.fused_activation()) {
    case Activation::kRelu:
      return has_bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case Activation::kGeluTanh:
      return has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    default:
      return has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

// The bias pointer is a part of them, so each call fills in its own, on the stack.
struct Descriptors {
  Descriptors(const GemmSteps& steps, const void* bias) {
    const Gemm& gemm = steps.gemm();
    const GemmTypes types = steps.types();
    check(cublasLtMatmulDescInit(&operation, types.compute, types.scale), "describe a product");
    constexpr auto kSet = cublasLtMatmulDescSetAttribute;
    set(kSet, operation, CUBLASLT_MATMUL_DESC_TRANSA, gemm.first.operation);
    set(kSet, operation, CUBLASLT_MATMUL_DESC_TRANSB, gemm.second.operation);
    set(kSet, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(steps));
    if (steps.fuses_bias()) set(kSet, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    describe(first, steps, types.input, gemm.first, gemm.m, gemm.k);
    describe(second, steps, types.input, gemm.second, gemm.k, gemm.n);
    describe(out, steps, types.output, {kOut, CUBLAS_OP_N, gemm.out_leading}, gemm.m, gemm.n);
  }

  // A layout gives the sizes as stored, before the operation.
  static void describe(cublasLtMatrixLayoutOpaque_t& layout, const GemmSteps& steps,
                       cudaDataType type, Gemm::Factor matrix, std::int64_t rows,
                       std::int64_t columns) {
    if (matrix.operation == CUBLAS_OP_T) std::swap(rows, columns);
    check(cublasLtMatrixLayoutInit(&layout, type, rows, columns, matrix.leading),
          "describe a matrix");
    if (steps.batch().count == 1) return;
    constexpr auto kSet = cublasLtMatrixLayoutSetAttribute;
    set(kSet, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
        static_cast<std::int32_t>(steps.batch().count));
    set(kSet, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, steps.batch_stride(matrix.part));
  }

  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatrixLayoutOpaque_t first{};
  cublasLtMatrixLayoutOpaque_t second{};
  cublasLtMatrixLayoutOpaque_t out{};
};

// The heuristic judges the bias's alignment by its pointer, which it does not follow.
const void* pointer_aligned_to(std::int64_t bytes) {
  alignas(2 * kVectorBytes) static constexpr std::array<std::byte, 2 * kVectorBytes> kPlaces{};
  return &kPlaces[bytes];
}

// For operands that start at multiples of `alignment`, best first.
std::vector<Candidate> ask(const Gpu& gpu, const GemmSteps& steps, std::int64_t alignment,
                           std::uint64_t workspace, int most) {
  cublasLtMatmulPreferenceOpaque_t preference{};
  check(cublasLtMatmulPreferenceInit(&preference), "describe a search");
  constexpr auto kSet = cublasLtMatmulPreferenceSetAttribute;
  set(kSet, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace);
  if (steps.math() != MathMode::kReduced) {
    set(kSet, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }
  const auto promise = [&](cublasLtMatmulPreferenceAttributes_t attribute, Product::Part part) {
    set(kSet, preference, attribute,
        static_cast<std::uint32_t>(std::min(alignment, steps.batch_alignment(part))));
  };
  promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, steps.gemm().first.part);
  promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, steps.gemm().second.part);
  promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, kOut);
  promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, kOut);

  Descriptors of(steps, pointer_aligned_to(alignment));
  std::vector<Candidate> found(most);
  int count = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(gpu.lt(), &of.operation, &of.first, &of.second, &of.out,
                                     &of.out, &preference, most, found.data(), &count);
  // It gives either status for a combination that it lacks.
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return {};
  check(status, "list its algorithms");
  found.resize(count);
  std::erase_if(found, [](const Candidate& each) { return each.state != CUBLAS_STATUS_SUCCESS; });
  return found;
}

// The last needs no workspace, so that any limit can be met.
std::vector<Candidate> candidates(const Gpu& gpu, const GemmSteps& steps) {
  std::vector<Candidate> all = ask(gpu, steps, kVectorBytes, gpu.blas_workspace(), kMostCandidates);
  if (std::ranges::count(all, 0U, &Candidate::workspaceSize) == 0) {
    for (const Candidate& frugal : ask(gpu, steps, kVectorBytes, 0, 1)) all.push_back(frugal);
  }
  return all;
}

template <class T>
std::int64_t attribute(const Candidate& candidate, cublasLtMatmulAlgoConfigAttributes_t which) {
  T value = 0;
  std::size_t written = 0;
  check(
      cublasLtMatmulAlgoConfigGetAttribute(&candidate.algo, which, &value, sizeof value, &written),
      "describe an algorithm");
  return value;
}

Config config_of(const Candidate& candidate) {
  return {{"id", attribute<std::int32_t>(candidate, CUBLASLT_ALGO_CONFIG_ID)},
          {"tile", attribute<std::uint32_t>(candidate, CUBLASLT_ALGO_CONFIG_TILE_ID)},
          {"stages", attribute<std::uint32_t>(candidate, CUBLASLT_ALGO_CONFIG_STAGES_ID)},
          {"split", attribute<std::int32_t>(candidate, CUBLASLT_ALGO_CONFIG_SPLITK_NUM)},
          {"scheme", attribute<std::uint32_t>(candidate, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME)},
          {"swizzle", attribute<std::uint32_t>(candidate, CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING)},
          {"option", attribute<std::uint32_t>(candidate, CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION)},
          {"inner", attribute<std::uint16_t>(candidate, CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID)},
          {"cluster", attribute<std::uint16_t>(candidate, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID)}};
}

// A plan does not know its pointers, so it keeps a second algorithm for less aligned ones.
class Multiply {
 public:
  Multiply(const Gpu& gpu, const GemmSteps& steps, const Candidate& candidate, Builder& builder)
      : lt_(gpu.lt()),
        steps_(steps),
        aligned_(candidate.algo),
        least_alignment_(size_of(steps.target()[kA].dtype)) {
    Descriptors of(steps, pointer_aligned_to(kVectorBytes));
    Candidate checked{};
    if (cublasLtMatmulAlgoCheck(lt_, &of.operation, &of.first, &of.second, &of.out, &of.out,
                                &aligned_, &checked) != CUBLAS_STATUS_SUCCESS) {
      fail(OPSEL_UNAVAILABLE, "cuBLASLt refuses this configuration");
    }
    workspace_bytes_ = std::max(candidate.workspaceSize, checked.workspaceSize);
    workspace_ = builder.reserve(static_cast<std::int64_t>(workspace_bytes_));
    for (const Candidate& other : ask(gpu, steps, least_alignment_, workspace_bytes_, 1)) {
      unaligned_ = other.algo;
    }
  }

  bool operator()(const Call& call, const ProductView& view) const {
    const void* bias = steps_.fuses_bias() ? view[kBias].data : nullptr;
    const auto has = [&](std::int64_t bytes) {
      return is_aligned(view, bytes) && is_aligned(bias, bytes);
    };
    const bool is_best = has(kVectorBytes);
    if (bias == view[kOut].data || !(is_best || (unaligned_ && has(least_alignment_))))
      return false;
    Descriptors of(steps_, bias);
    const Gemm& gemm = steps_.gemm();
    check(cublasLtMatmul(lt_, &of.operation, steps_.alpha(), view[gemm.first.part].data, &of.first,
                         view[gemm.second.part].data, &of.second, steps_.beta(), view[kOut].data,
                         &of.out, view[kOut].data, &of.out, is_best ? &aligned_ : &*unaligned_,
                         workspace_bytes_ == 0 ? nullptr : call.at(workspace_), workspace_bytes_,
                         static_cast<cudaStream_t>(call.stream)),
          "multiply");
    return true;
  }

 private:
  cublasLtHandle_t lt_;
  GemmSteps steps_;
  cublasLtMatmulAlgo_t aligned_;
  std::optional<cublasLtMatmulAlgo_t> unaligned_;
  std::int64_t least_alignment_;
  Slot workspace_;
  std::size_t workspace_bytes_;
};

class CublasLt final : public GpuAlgorithm {
 public:
  explicit CublasLt(const Gpu& gpu) : GpuAlgorithm(gpu, "cublaslt", OPSEL_CAPTURE_SAFE) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    const Availability reason = GemmSteps::refusal(problem, kLibrary);
    if (!reason.empty()) return reason;
    const GemmSteps steps(problem, kLibrary);
    if (!steps.has_one_batch_stride()) return "the batch has no single stride";
    const auto& [first, second, out_leading, m, n, k] = steps.gemm();
    const std::int64_t largest =
        std::max({first.leading, second.leading, out_leading, m, n, k, steps.batch().count});
    return largest > std::numeric_limits<std::int32_t>::max() ? "a size is past 32 bits"
                                                              : kAvailable;
  }

  std::vector<Config> configs(const Problem& problem, const Machine& /*machine*/) const override {
    const CurrentGpu current(gpu().ordinal());
    std::vector<Config> configs;
    for (const Candidate& candidate : candidates(gpu(), {problem, kLibrary})) {
      add_distinct(configs, config_of(candidate));
    }
    return configs;
  }

  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const override {
    const CurrentGpu current(gpu().ordinal());
    const GemmSteps steps(problem, kLibrary);
    const std::vector<Candidate> all = candidates(gpu(), steps);
    const auto found = std::ranges::find(all, config, config_of);
    if (found == all.end()) fail(OPSEL_UNAVAILABLE, "cuBLASLt no longer offers this configuration");
    return steps.plan(gpu(), builder, Multiply(gpu(), steps, *found, builder));
  }
};

}  // namespace

AlgorithmPtr cublaslt(const Gpu& gpu) { return std::make_unique<CublasLt>(gpu); }

}  // namespace opsel::dnn::cuda
