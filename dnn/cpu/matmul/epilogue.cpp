#include "dnn/cpu/matmul/epilogue.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

constexpr std::array kMatrices = {&Finish::sums, &Finish::out, &Finish::bias, &Finish::a_scale,
                                  &Finish::b_scale};

// Rows that follow without a gap fill the vectors better as one.
void join_rows(Finish& finish) {
  if (finish.a_scale.data != nullptr) return;
  const auto is_gapless = [&](Finish::Matrix Finish::* member) {
    const Finish::Matrix& matrix = finish.*member;
    return matrix.data == nullptr || matrix.row_stride == finish.columns * matrix.column_stride;
  };
  if (finish.columns == 1) {
    finish.bias.column_stride = finish.bias.row_stride;
    finish.b_scale.column_stride = 0;
  }
  if (!std::ranges::all_of(kMatrices, is_gapless)) return;
  finish.columns *= std::exchange(finish.rows, 1);
}

}  // namespace

Epilogue::Epilogue(const Product& product, DType sum, Isa isa)
    : alpha(product.alpha),
      bias(product[kBias]),
      out(product[kOut]),
      sum(sum),
      only_rounds(alpha == 1 && !bias.is_read && !product.is_scaled() &&
                  product.activation == Activation::kNone),
      is_identity(only_rounds && out.dtype == sum),
      is_affine(sum == DType::kF32 && product.activation == Activation::kNone &&
                !product.is_scaled() && (!bias.is_read || bias.row_stride == 0)),
      beta_(product.beta),
      has_relu_(product.activation == Activation::kRelu),
      a_scale_(product[kAScale]),
      b_scale_(product[kBScale]),
      activated_type_(out.dtype == DType::kF64 ? DType::kF64 : DType::kF32),
      activate_(activation_kernel(isa, product.activation, activated_type_)),
      finish_(finish_kernel(isa, sum, activate_ == nullptr ? out.dtype : activated_type_)),
      make_added_(added_row_kernel(isa)) {
  if (activate_ != nullptr) store_activated_ = copy_kernel(isa, activated_type_, out.dtype);
}

void Epilogue::apply(const Block& block, const Sums& sums) const {
  const auto matrix = [&](Product::Part part, const Strided& strided) -> Finish::Matrix {
    return {strided.is_read ? strided.at(block.origin[part], sums.row, sums.column) : nullptr,
            strided.row_stride, strided.column_stride};
  };
  Finish finish{{sums.data, sums.stride, size_of(sum)},
                matrix(kOut, out),
                matrix(kBias, bias),
                matrix(kAScale, a_scale_),
                matrix(kBScale, b_scale_),
                sums.rows,
                sums.columns,
                alpha,
                beta_,
                bias.dtype,
                has_relu_};
  finish.b_scale.row_stride = 0;
  // In the order of kMatrices.
  std::array next = {sums.next, block.next[kOut], block.next[kBias], block.next[kAScale],
                     block.next[kBScale]};
  std::int64_t count = block.count;
  const auto follows = [&](Finish::Matrix Finish::* member, std::int64_t distance) {
    return distance == sums.rows * (finish.*member).row_stride;
  };
  if (count > 1 && std::ranges::equal(kMatrices, next, follows)) {
    finish.rows *= std::exchange(count, 1);
  } else if (count > finish.rows && block.next[kBScale] == 0) {
    // Fewer calls take one row of every product.
    std::swap(count, finish.rows);
    for (std::size_t i = 0; i < kMatrices.size(); ++i) {
      std::swap(next[i], (finish.*kMatrices[i]).row_stride);
    }
  }
  if (finish.out.row_stride == finish.columns * finish.out.column_stride) join_rows(finish);

  while (true) {
    activate_ == nullptr ? finish_(finish) : activate_and_store(finish);
    if (--count == 0) return;
    for (std::size_t i = 0; i < kMatrices.size(); ++i) {
      if (std::byte*& data = (finish.*kMatrices[i]).data; data != nullptr) data += next[i];
    }
  }
}

// The values are laid end to end, so that narrow rows waste none of the costly lanes.
void Epilogue::activate_and_store(const Finish& finish) const {
  constexpr std::int64_t kBytes = 8 << 10;
  constexpr std::int64_t kPadding = 128;
  alignas(kPadding) std::array<std::byte, kBytes + kPadding> values;
  const std::int64_t size = size_of(activated_type_);
  const std::int64_t width = std::min(finish.columns, kBytes / size);
  const std::int64_t height = kBytes / (width * size);
  Finish part = finish;
  for (std::int64_t row = 0; row < finish.rows; row += height) {
    for (std::int64_t column = 0; column < finish.columns; column += width) {
      for (const auto member : kMatrices) {
        if ((finish.*member).data != nullptr)
          (part.*member).data = (finish.*member).at(row, column);
      }
      part.rows = std::min(height, finish.rows - row);
      part.columns = std::min(width, finish.columns - column);
      MatrixCopy copy{values.data(),         part.columns * size,      size,      part.out.data,
                      finish.out.row_stride, finish.out.column_stride, part.rows, part.columns};
      if (copy.to_row_stride == copy.columns * copy.to_column_stride) {
        copy.columns *= std::exchange(copy.rows, 1);
      }
      part.out = {values.data(), part.columns * size, size};
      std::memset(part.out.at(part.rows, 0), 0, kPadding);
      finish_(part);
      // The stores then find their lines ready, instead of all waiting at once.
      for (std::int64_t i = 0; i < copy.rows; ++i) {
        for (std::int64_t byte = 0; byte < copy.columns * copy.to_column_stride; byte += 64) {
          __builtin_prefetch(copy.to + i * copy.to_row_stride + byte, 1);
        }
      }
      activate_(values.data(), part.rows * part.columns);
      store_activated_(copy);
    }
  }
}

void Epilogue::make_added(const Block& block, std::int64_t column, std::int64_t columns,
                          std::byte* row) const {
  Finish finish;
  finish.out.data = row;
  finish.bias = {bias.is_read ? bias.at(block.origin[kBias], 0, column) : nullptr, 0,
                 bias.column_stride};
  finish.columns = columns;
  finish.beta = beta_;
  finish.bias_type = bias.dtype;
  make_added_(finish);
}

}  // namespace opsel::dnn::cpu
