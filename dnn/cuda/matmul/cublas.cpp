// cuBLAS's own pick, through its 64-bit calls.
#include "dnn/cuda/matmul/gemm_steps.h"
#include "dnn/cuda/matmul/kernels.h"

namespace opsel::dnn::cuda {
namespace {

constexpr auto kLibrary = GemmSteps::Library::kClassic;

class ClassicAlgorithm : public GpuAlgorithm {
 public:
  ClassicAlgorithm(const Gpu& gpu, std::string_view name)
      : GpuAlgorithm(gpu, name, OPSEL_CAPTURE_SAFE) {}

  // The second is for a tight workspace limit: the least that the manual says never fails.
  std::vector<Config> configs(const Problem& /*problem*/, const Machine& /*machine*/) const final {
    return {{{"workspace_kib", gpu().blas_workspace() >> 10}}, {{"workspace_kib", 16}}};
  }

 protected:
  // queue(handle, steps, call, first product) calls cuBLAS.
  template <class Queue>
  PlanPtr plan(const GemmSteps& steps, const Config& config, Builder& builder,
               std::int64_t alignment, Queue queue) const {
    const std::int64_t bytes = config["workspace_kib"] << 10;
    const Slot workspace = builder.reserve(bytes);
    return steps.plan(
        gpu(), builder, [=, &gpu = gpu()](const Call& call, const ProductView& first) {
          if (!is_aligned(first, alignment)) return false;
          gpu.with_blas(call.stream, call.at(workspace), bytes, steps.math(),
                        [&](cublasHandle_t handle) { return queue(handle, steps, call, first); });
          return true;
        });
  }
};

cublasStatus_t strided_gemm(cublasHandle_t handle, const GemmSteps& steps, const Call& /*call*/,
                            const ProductView& view) {
  const auto& [first, second, out_leading, m, n, k] = steps.gemm();
  const GemmTypes types = steps.types();
  if (steps.batch().count == 1) {
    return cublasGemmEx_64(handle, first.operation, second.operation, m, n, k, steps.alpha(),
                           view[first.part].data, types.input, first.leading,
                           view[second.part].data, types.input, second.leading, steps.beta(),
                           view[kOut].data, types.output, out_leading, types.compute,
                           CUBLAS_GEMM_DEFAULT);
  }
  return cublasGemmStridedBatchedEx_64(
      handle, first.operation, second.operation, m, n, k, steps.alpha(), view[first.part].data,
      types.input, first.leading, steps.batch_stride(first.part), view[second.part].data,
      types.input, second.leading, steps.batch_stride(second.part), steps.beta(), view[kOut].data,
      types.output, out_leading, steps.batch_stride(kOut), steps.batch().count, types.compute,
      CUBLAS_GEMM_DEFAULT);
}

class Cublas final : public ClassicAlgorithm {
 public:
  explicit Cublas(const Gpu& gpu) : ClassicAlgorithm(gpu, "cublas") {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    const Availability reason = GemmSteps::refusal(problem, kLibrary);
    if (!reason.empty() || GemmSteps(problem, kLibrary).has_one_batch_stride()) return reason;
    return "the batch has no single stride";
  }

  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const override {
    const GemmSteps steps(problem, kLibrary);
    // Callers may align a complex number as its parts, which cuBLAS does not allow.
    return plan(steps, config, builder, size_of(steps.target()[kA].dtype), strided_gemm);
  }
};

// It cannot see the pointers in its tables, so it assumes that they are aligned for vectors.
class CublasBatched final : public ClassicAlgorithm {
 public:
  explicit CublasBatched(const Gpu& gpu) : ClassicAlgorithm(gpu, "cublas_batched") {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    const Availability reason = GemmSteps::refusal(problem, kLibrary);
    if (!reason.empty()) return reason;
    const GemmSteps steps(problem, kLibrary);
    if (steps.batch().count == 1) return "there is no batch";
    for (const Product::Part part : {kA, kB, kOut}) {
      if (steps.batch_alignment(part) < kVectorBytes) return "the matrices are not 16-byte aligned";
    }
    return kAvailable;
  }

  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const override {
    const GemmSteps all_steps(problem, kLibrary);
    const Slot slot = builder.reserve(3 * all_steps.batch().count * std::int64_t{sizeof(void*)});
    const auto queue = [slot](cublasHandle_t handle, const GemmSteps& steps, const Call& call,
                              const ProductView& view) {
      const auto& [first, second, out_leading, m, n, k] = steps.gemm();
      const GemmTypes types = steps.types();
      const std::int64_t count = steps.batch().count;
      void** const tables = call.at<void*>(slot);
      queue_pointer_tables(view, steps.batch(), tables, call.stream);
      const auto table = [&](Product::Part part) { return tables + (part == kA ? 0 : count); };
      return cublasGemmBatchedEx_64(
          handle, first.operation, second.operation, m, n, k, steps.alpha(), table(first.part),
          types.input, first.leading, table(second.part), types.input, second.leading, steps.beta(),
          tables + 2 * count, types.output, out_leading, count, types.compute, CUBLAS_GEMM_DEFAULT);
    };
    return plan(all_steps, config, builder, kVectorBytes, queue);
  }
};

}  // namespace

AlgorithmPtr cublas(const Gpu& gpu) { return std::make_unique<Cublas>(gpu); }
AlgorithmPtr cublas_batched(const Gpu& gpu) { return std::make_unique<CublasBatched>(gpu); }

}  // namespace opsel::dnn::cuda
