#include "dnn/cuda/matmul/gemm_steps.h"

#include <numeric>
#include <utility>

#include "dnn/cuda/matmul/kernels.h"

namespace opsel::dnn::cuda {
namespace {

// cuBLASLt adds a contiguous vector of the output's type down the columns of its own output.
bool is_lt_bias(const BatchedProduct& product, const Gemm& gemm) {
  const Product::Matrix& bias = product[kBias];
  for (int dim = 0; dim < product.batch.size(); ++dim) {
    if (product.batch_strides[dim][kBias] != 0) return false;
  }
  return bias.is_read() && is_float(bias.dtype) && bias.dtype == product[kOut].dtype &&
         product.beta == 1 && gemm.first.part == kB && bias.column_stride == 1 &&
         (bias.row_stride == 0 || product.rows == 1);
}

// cuBLASLt promises neither that its ReLU keeps a NaN nor how exact its tanh is.
bool is_lt_activation(const Product& product, MathMode math) {
  return math == MathMode::kReduced && is_f32_or_half(product[kOut].dtype) &&
         (product.activation == Activation::kRelu || product.activation == Activation::kGeluTanh);
}

// The product that reads its sums from `from`'s output, with `queue_epilogue`.
ProductView with_sums_of(const ProductView& from, ProductView view) {
  view.parts[kA] = from[kOut];
  view.depth = 0;
  return view;
}

}  // namespace

Availability factors_refusal(const Product& product, bool takes_int8) {
  const DType a = product[kA].dtype;
  if (a != product[kB].dtype) return "cuBLAS needs factors of one type";
  if (is_integer(a) && (!takes_int8 || a != DType::kI8)) return "it lacks this integer type";
  return product.alpha == 0 ? "nothing is multiplied" : kAvailable;
}

bool can_prefill_bias(const Product& product) {
  return product[kBias].dtype == product[kOut].dtype || product[kOut].dtype == DType::kF32;
}

ProductView bias_prefill(ProductView view) { return with_sums_of({}, view); }

bool is_aligned(const ProductView& view, std::int64_t bytes) {
  return is_aligned(view[kA].data, bytes) && is_aligned(view[kB].data, bytes) &&
         is_aligned(view[kOut].data, bytes);
}

Availability GemmSteps::refusal(const Problem& problem, Library library) {
  const BatchedProduct product(problem);
  const Availability reason = factors_refusal(product, library == Library::kLt);
  if (!reason.empty()) return reason;
  if (product.depth == 0) return "nothing is multiplied";
  if (sum_type(product) == DType::kI64) return "the sums could overflow 32 bits";
  ProductView into_dense(product, {});
  into_dense.parts[kOut] = {nullptr, product.columns, 1};
  return Gemm::of(into_dense) ? kAvailable : "a factor's strides are not those of a BLAS matrix";
}

GemmSteps::GemmSteps(const Problem& problem, Library library)
    : product_(problem),
      math_(problem.math),
      batch_(batch_of(product_)),
      target_(product_, {}),
      target_batch_(batch_) {
  const std::optional<Gemm> direct = Gemm::of(target_);
  if (direct && library == Library::kLt) {
    fuses_bias_ = is_lt_bias(product_, *direct);
    if (is_lt_activation(product_, math_)) fused_activation_ = product_.activation;
  }
  if (!direct || !can_write_output()) aim_at_sums();
  gemm_ = Gemm::of(target_).value();
  prefills_bias_ = product_[kBias].is_read() && !is_via_sums_ && !fuses_bias_;
  alpha_ = gemm_scalars(product_[kA].dtype, is_via_sums_ ? 1 : product_.alpha);
  beta_ = gemm_scalars(product_[kA].dtype, prefills_bias_ ? product_.beta : 0);
}

// Whether the result is still rounded only once if the library writes the output itself.
bool GemmSteps::can_write_output() const {
  const Activation left =
      fused_activation_ == Activation::kNone ? product_.activation : Activation::kNone;
  const DType out = product_[kOut].dtype;
  if (is_integer(product_[kA].dtype)) {
    return is_integer(out) && product_.alpha == 1 && !product_[kBias].is_read();
  }
  if (product_[kBias].is_read() && !can_prefill_bias(product_)) return false;
  return !is_half(out) || left == Activation::kNone || left == Activation::kRelu;
}

void GemmSteps::aim_at_sums() {
  is_via_sums_ = true;
  fuses_bias_ = false;
  fused_activation_ = Activation::kNone;
  const std::int64_t pitch = round_up(product_.columns, kRun);
  target_.parts[kOut] = {nullptr, pitch, 1, sum_type(product_)};
  std::int64_t stride = product_.rows * pitch;
  for (int dim = target_batch_.rank - 1; dim >= 0; --dim) {
    target_batch_.strides[dim][kOut] = std::exchange(stride, stride * target_batch_.sizes[dim]);
  }
}

bool GemmSteps::has_one_batch_stride() const {
  return target_batch_.rank <= 1 && batch_stride(kA) >= 0 && batch_stride(kB) >= 0 &&
         batch_stride(kOut) >= 0;
}

std::int64_t GemmSteps::batch_alignment(Product::Part part) const {
  std::int64_t bytes = kVectorBytes;
  for (int dim = 0; dim < target_batch_.rank; ++dim) {
    bytes = std::gcd(bytes, target_batch_.strides[dim][part] * size_of(target_[part].dtype));
  }
  return bytes;
}

PlanPtr GemmSteps::plan(const Gpu& gpu, Builder& builder, Multiply multiply) const {
  const MatrixView& out = target_[kOut];
  const std::int64_t bytes = batch_.count * product_.rows * out.row_stride * size_of(out.dtype);
  const Slot sums = builder.reserve(is_via_sums_ ? bytes : 0);
  return plan_on(gpu, [steps = *this, sums, multiply = std::move(multiply)](const Call& call) {
    steps.queue(call, sums, multiply);
  });
}

void GemmSteps::queue(const Call& call, Slot sums, const Multiply& multiply) const {
  const ProductView given(product_, call.data);
  const DType sum = sum_type(product_);
  ProductView first = given;
  if (is_via_sums_) {
    first.parts[kOut] = target_[kOut];
    first.parts[kOut].data = call.at(sums);
  }
  if (prefills_bias_) {
    queue_epilogue({.whole = bias_prefill(given), .batch = batch_}, sum, call.stream);
  }
  Products products{.epilogue = Epilogue::of(product_), .whole = given, .batch = batch_};
  if (!multiply(call, first)) return TileKernel::best_for(product_).queue(products, call.stream);

  if (!is_via_sums_) {
    if (product_.activation == fused_activation_) return;
    products.epilogue = {.activation = product_.activation};
    products.whole.parts[kBias].data = nullptr;
  }
  products.whole = with_sums_of(first, products.whole);
  for (int dim = 0; dim < batch_.rank; ++dim) {
    products.batch.strides[dim][kA] = target_batch_.strides[dim][kOut];
  }
  queue_epilogue(products, sum, call.stream);
}

}  // namespace opsel::dnn::cuda
