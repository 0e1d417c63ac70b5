// cuBLAS's grouped GEMM, which takes its sizes from the host. It is not known to be safe to
// capture.
#include <cstdint>
#include <span>
#include <vector>

#include "dnn/cuda/matmul/gemm_steps.h"
#include "dnn/cuda/matmul/kernels.h"
#include "dnn/cuda/matmul/product_table.h"
#include "dnn/ops/matmul/grouped.h"
#include "dnn/ops/matmul/segment.h"

namespace opsel::dnn::cuda {
namespace {

constexpr std::string_view kName = "cublas_grouped";

Availability refusal(const Product& product) {
  const Availability reason = factors_refusal(product, /*takes_int8=*/false);
  if (!reason.empty()) return reason;
  if (is_complex(product[kA].dtype)) return "it lacks complex types";
  if (product[kOut].dtype != product[kA].dtype) return "the output must have the factors' type";
  if (product.activation != Activation::kNone) return "it has no activations";
  return product[kBias].is_read() && !can_prefill_bias(product)
             ? "the bias must have the output's type"
             : kAvailable;
}

// A call's arguments, an array of each. Every product is a group of one.
struct Arguments {
  void add(const Gemm& gemm, const ProductView& view) {
    first_operations.push_back(gemm.first.operation);
    second_operations.push_back(gemm.second.operation);
    m.push_back(gemm.m);
    n.push_back(gemm.n);
    k.push_back(gemm.k);
    first_leading.push_back(gemm.first.leading);
    second_leading.push_back(gemm.second.leading);
    out_leading.push_back(gemm.out_leading);
    pointers.push_back({view[gemm.first.part].data, view[gemm.second.part].data, view[kOut].data});
  }

  std::vector<cublasOperation_t> first_operations, second_operations;
  std::vector<std::int64_t> m, n, k, first_leading, second_leading, out_leading;
  std::vector<std::array<void*, 3>> pointers;
};

// Multiplies up to `count` products that are like `product` but for their sizes and strides.
class GroupedGemm {
 public:
  GroupedGemm(const Gpu& gpu, const Product& product, MathMode math, std::int64_t count,
              Builder& builder)
      : gpu_(gpu),
        product_(product),
        math_(math),
        alphas_(gemm_scalars(product[kA].dtype, product.alpha, count)),
        betas_(gemm_scalars(product[kA].dtype, product[kBias].is_read() ? product.beta : 0, count)),
        ones_(count, 1),
        table_(builder.reserve(ProductTable::bytes_for(count))),
        pointers_(builder.reserve(3 * count * std::int64_t{sizeof(void*)})),
        workspace_(builder.reserve(gpu.blas_workspace())) {}

  // Our own kernel takes the products that cuBLAS cannot: those without depth, or not aligned.
  void queue(const Call& call, std::span<const ProductView> views) const {
    const TileKernel kernel = TileKernel::best_for(product_);
    ProductTable ours(call.at(table_), kernel.tile_rows, call.stream);
    std::vector<ProductView> prefills;
    Arguments theirs;
    for (const ProductView& view : views) {
      const bool has_work = view.rows > 0 && view.columns > 0 && view.depth > 0;
      const auto gemm = has_work && is_aligned(view, kVectorBytes) ? Gemm::of(view) : std::nullopt;
      gemm ? theirs.add(*gemm, view) : ours.add(view);
      if (gemm && view[kBias].data != nullptr) prefills.push_back(bias_prefill(view));
    }
    kernel.queue(ours.finish(Epilogue::of(product_)), call.stream);
    ProductTable biases(call.at(table_), kShortTile, call.stream);
    for (const ProductView& view : prefills) biases.add(view);
    queue_epilogue(biases.finish({}), sum_type(product_), call.stream);
    if (!theirs.pointers.empty()) multiply(call, theirs);
  }

 private:
  void multiply(const Call& call, const Arguments& all) const {
    const std::int64_t count = std::ssize(all.pointers);
    void** const tables = call.at<void*>(pointers_);
    Upload upload(tables, call.stream);
    for (int part = 0; part < 3; ++part) {
      for (const auto& pointers : all.pointers) upload.push(pointers[part]);
    }
    upload.flush();
    const GemmTypes types(product_[kA].dtype, product_[kOut].dtype, math_);
    gpu_.with_blas(call.stream, call.at(workspace_), gpu_.blas_workspace(), math_,
                   [&](cublasHandle_t handle) {
                     return cublasGemmGroupedBatchedEx_64(
                         handle, all.first_operations.data(), all.second_operations.data(),
                         all.m.data(), all.n.data(), all.k.data(), alphas_.data(), tables,
                         types.input, all.first_leading.data(), tables + count, types.input,
                         all.second_leading.data(), betas_.data(), tables + 2 * count, types.output,
                         all.out_leading.data(), count, ones_.data(), types.compute);
                   });
  }

  const Gpu& gpu_;
  Product product_;
  MathMode math_;
  std::vector<std::byte> alphas_;
  std::vector<std::byte> betas_;
  std::vector<std::int64_t> ones_;
  Slot table_;
  Slot pointers_;
  Slot workspace_;
};

// Offsets on the device are copied back, which waits for the stream.
std::vector<ProductView> cut_up(const Problem& problem, const Call& call) {
  std::vector<void*> data(call.data.begin(), call.data.end());
  void*& offsets = data[SegmentedProduct::kPtr];
  std::vector<std::byte> copy;
  if (!is_host_memory(offsets)) {
    const Extent extent = problem.operands[SegmentedProduct::kPtr].layout.extent();
    copy.resize(extent.size());
    auto* const stream = static_cast<cudaStream_t>(call.stream);
    check(cudaMemcpyAsync(copy.data(), static_cast<std::byte*>(offsets) + extent.begin, copy.size(),
                          cudaMemcpyDefault, stream),
          "read the offsets");
    check(cudaStreamSynchronize(stream), "read the offsets");
    offsets = copy.data() - extent.begin;
  }
  check_segment_offsets(problem, data);
  const SegmentedProduct product(problem);
  Segments segments(product);
  segments.offsets = offsets;
  std::vector<ProductView> views(segments.count + (segments.cuts_depth ? 0 : 1), {product, data});
  for (std::int64_t i = 0; i < std::ssize(views); ++i) segments.select(i, views[i]);
  return views;
}

class CublasSegments final : public GpuAlgorithm {
 public:
  explicit CublasSegments(const Gpu& gpu) : GpuAlgorithm(gpu, kName, 0) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    return refusal(SegmentedProduct(problem));
  }
  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    const SegmentedProduct product(problem);
    const GroupedGemm gemm(gpu(), product, problem.math, product.segments + 1, builder);
    return plan_on(gpu(),
                   [problem, gemm](const Call& call) { gemm.queue(call, cut_up(problem, call)); });
  }
};

class CublasGroups final : public GpuAlgorithm {
 public:
  explicit CublasGroups(const Gpu& gpu) : GpuAlgorithm(gpu, kName, 0) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    for (int i = 0; i < group_count(problem); ++i) {
      const Availability reason = refusal(group_product(problem, i));
      if (!reason.empty()) return reason;
    }
    return kAvailable;
  }
  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    std::vector<Product> groups(group_count(problem));
    for (int i = 0; i < std::ssize(groups); ++i) groups[i] = group_product(problem, i);
    const GroupedGemm gemm(gpu(), groups.front(), problem.math, std::ssize(groups), builder);
    return plan_on(gpu(), [groups, gemm](const Call& call) {
      std::vector<ProductView> views;
      views.reserve(groups.size());
      for (const Product& group : groups) views.emplace_back(group, call.data);
      gemm.queue(call, views);
    });
  }
};

}  // namespace

AlgorithmPtr cublas_segments(const Gpu& gpu) { return std::make_unique<CublasSegments>(gpu); }
AlgorithmPtr cublas_groups(const Gpu& gpu) { return std::make_unique<CublasGroups>(gpu); }

}  // namespace opsel::dnn::cuda
