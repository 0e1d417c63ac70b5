// Stands for CUDA's <mma.h>. A fragment is a whole matrix, and a call is a whole warp's.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "test/cuda/emulator/machine.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t : std::uint8_t { mem_row_major };

template <class Use, int kM, int kN, int kK, class T, class Order = void>
struct fragment {
  static_assert(kM == 16 && kN == 16 && kK == 16);
  std::array<std::array<float, 16>, 16> rows;
};

template <class T>
void check_tile(const T* first, unsigned pitch) {
  opsel::test::emulator::require(
      reinterpret_cast<std::uintptr_t>(first) % 32 == 0 && pitch * sizeof(T) % 16 == 0,
      "a fragment is 32-byte aligned, and its pitch a multiple of 16 bytes");
}

template <class Use, class T, class Order>
void load_matrix_sync(fragment<Use, 16, 16, 16, T, Order>& to, const T* first, unsigned pitch) {
  check_tile(first, pitch);
  for (unsigned i = 0; i < 16; ++i) {
    for (unsigned j = 0; j < 16; ++j) {
      to.rows[i][j] = first[std::is_same_v<Order, row_major> ? i * pitch + j : j * pitch + i];
    }
  }
}

using Sums = fragment<accumulator, 16, 16, 16, float>;

inline void store_matrix_sync(float* first, const Sums& from, unsigned pitch, layout_t /*order*/) {
  check_tile(first, pitch);
  for (unsigned i = 0; i < 16; ++i) {
    for (unsigned j = 0; j < 16; ++j) first[i * pitch + j] = from.rows[i][j];
  }
}

inline void fill_fragment(Sums& sums, float value) {
  for (auto& row : sums.rows) row.fill(value);
}

template <class T, class OrderA, class OrderB>
void mma_sync(Sums& out, const fragment<matrix_a, 16, 16, 16, T, OrderA>& a,
              const fragment<matrix_b, 16, 16, 16, T, OrderB>& b, const Sums& before) {
  for (int i = 0; i < 16; ++i) {
    std::array<float, 16> row = before.rows[i];
    for (int k = 0; k < 16; ++k) {
      for (int j = 0; j < 16; ++j) row[j] += a.rows[i][k] * b.rows[k][j];
    }
    out.rows[i] = row;
  }
}

}  // namespace nvcuda::wmma
