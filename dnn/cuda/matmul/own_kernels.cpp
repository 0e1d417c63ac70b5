// `tiled` and `tensor_core`, for every operator of the matmul family. Each is one launch, whatever
// the number of matrices, segments or groups.
#include <vector>

#include "dnn/cuda/gpu_algorithm.h"
#include "dnn/cuda/matmul/kernels.h"
#include "dnn/cuda/matmul/product_table.h"
#include "dnn/ops/matmul/grouped.h"
#include "dnn/ops/matmul/matmul.h"
#include "dnn/ops/matmul/segment.h"

namespace opsel::dnn::cuda {
namespace {

// Each of these says how an operator's problem becomes Products.
class OfBatch {
 public:
  static Product typical(const Problem& problem) { return BatchedProduct(problem); }

  OfBatch(const Problem& problem, Builder& /*builder*/)
      : product_(typical(problem)), batch_(batch_of(BatchedProduct(problem))) {}

  Products products(const Call& call, int /*tile_rows*/) const {
    return {.epilogue = Epilogue::of(product_), .whole = {product_, call.data}, .batch = batch_};
  }

 private:
  Product product_;
  Batch batch_;
};

class OfSegments {
 public:
  static Product typical(const Problem& problem) {
    SegmentedProduct product(problem);
    if (!product.is_gradient) product.rows /= std::max<std::int64_t>(product.segments, 1);
    return product;
  }

  OfSegments(const Problem& problem, Builder& builder)
      : problem_(problem),
        product_(problem),
        offsets_(builder.reserve((product_.segments + 1) * size_of(DType::kI64))) {}

  Products products(const Call& call, int /*tile_rows*/) const {
    Segments segments(product_);
    segments.offsets = call.data[SegmentedProduct::kPtr];
    if (is_host_memory(segments.offsets)) {
      check_segment_offsets(problem_, call.data);
      Upload upload(call.at(offsets_), call.stream);
      for (std::int64_t i = 0; i <= segments.count; ++i) upload.push(segments.boundary(i));
      upload.flush();
      segments.offsets = call.at(offsets_);
      segments.dtype = DType::kI64;
      segments.stride = 1;
    }
    return {.kind = Products::Kind::kSegments,
            .epilogue = Epilogue::of(product_),
            .whole = {product_, call.data},
            .segments = segments};
  }

 private:
  Problem problem_;
  SegmentedProduct product_;
  Slot offsets_;
};

class OfGroups {
 public:
  static Product typical(const Problem& problem) { return group_product(problem, 0); }

  OfGroups(const Problem& problem, Builder& builder)
      : table_(builder.reserve(ProductTable::bytes_for(group_count(problem)))) {
    for (int i = 0; i < group_count(problem); ++i) groups_.push_back(group_product(problem, i));
  }

  Products products(const Call& call, int tile_rows) const {
    ProductTable table(call.at(table_), tile_rows, call.stream);
    for (const Product& group : groups_) table.add({group, call.data});
    return table.finish(Epilogue::of(groups_.front()));
  }

 private:
  Slot table_;
  std::vector<Product> groups_;
};

template <class Source>
PlanPtr plan_kernel(const Gpu& gpu, const Problem& problem, TileKernel kernel, Builder& builder) {
  return plan_on(gpu, [kernel, source = Source(problem, builder)](const Call& call) {
    kernel.queue(source.products(call, kernel.tile_rows), call.stream);
  });
}

template <class Source>
class Tiled final : public GpuAlgorithm {
 public:
  explicit Tiled(const Gpu& gpu) : GpuAlgorithm(gpu, "tiled", kReproducible | OPSEL_CAPTURE_SAFE) {}

  Availability is_available(const Problem& /*problem*/, const Machine& /*machine*/) const override {
    return kAvailable;
  }
  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    return plan_kernel<Source>(gpu(), problem, TileKernel::tiled(Source::typical(problem)),
                               builder);
  }
};

template <class Source>
class TensorCore final : public GpuAlgorithm {
 public:
  explicit TensorCore(const Gpu& gpu)
      : GpuAlgorithm(gpu, "tensor_core", kReproducible | OPSEL_CAPTURE_SAFE) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    return TileKernel::fits_tensor_cores(Source::typical(problem)) ? kAvailable
                                                                   : "it needs bf16 or f16 factors";
  }
  std::vector<Config> configs(const Problem& problem, const Machine& /*machine*/) const override {
    std::vector<Config> configs = {{{"rows", kShortTile}}, {{"rows", kTallTile}}};
    if (Source::typical(problem).rows >= 2 * kTallTile) std::swap(configs[0], configs[1]);
    return configs;
  }
  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const override {
    const auto rows = static_cast<int>(config["rows"]);
    return plan_kernel<Source>(gpu(), problem,
                               TileKernel::tensor_core(Source::typical(problem), rows), builder);
  }
};

}  // namespace

AlgorithmPtr tiled_matmul(const Gpu& gpu) { return std::make_unique<Tiled<OfBatch>>(gpu); }
AlgorithmPtr tiled_segments(const Gpu& gpu) { return std::make_unique<Tiled<OfSegments>>(gpu); }
AlgorithmPtr tiled_groups(const Gpu& gpu) { return std::make_unique<Tiled<OfGroups>>(gpu); }
AlgorithmPtr tensor_core_matmul(const Gpu& gpu) {
  return std::make_unique<TensorCore<OfBatch>>(gpu);
}
AlgorithmPtr tensor_core_segments(const Gpu& gpu) {
  return std::make_unique<TensorCore<OfSegments>>(gpu);
}
AlgorithmPtr tensor_core_groups(const Gpu& gpu) {
  return std::make_unique<TensorCore<OfGroups>>(gpu);
}

}  // namespace opsel::dnn::cuda
