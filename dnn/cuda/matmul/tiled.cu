#include "dnn/cuda/matmul/tile.cuh"

namespace opsel::dnn::cuda {
namespace {

// Each thread sums a few rows of one run, from panels in shared memory.
template <class V>
struct Tiled {
  static constexpr int kDepth = sizeof(V) <= 8 ? 16 : 8;
  static constexpr int kRows = kShortTile * kRunsAcross / kThreads;
  using Sums = std::array<Run<V>, kRows>;
  template <int kSide>
  using Panel = std::array<std::array<V, kSide>, kDepth>;

  struct Shared {
    ProductView tile;
    alignas(kVectorBytes) Panel<kShortTile> a;
    alignas(kVectorBytes) Panel<kTileColumns> b;
  };

  template <int kSide>
  OPSEL_DEVICE static void fill(Panel<kSide>& panel, const Factor& factor, std::int64_t start,
                                int thread) {
    static_assert(kSide * kDepth <= kThreads * kRun);
    if (thread * kRun >= kSide * kDepth) return;
    const Factor::Piece piece = factor.piece<kSide, kDepth>(thread, start);
    const Run<V> run = load_run<V>(factor.elements, piece.offset, piece.stride, piece.length);
    const int down = factor.runs_along_depth() ? 1 : 0;
    OPSEL_UNROLL
    for (int i = 0; i < kRun; ++i) panel[piece.k + i * down][piece.side + i * (1 - down)] = run[i];
  }

  OPSEL_DEVICE static int row_of(int thread) { return thread / kRunsAcross * kRows; }
  OPSEL_DEVICE static int column_of(int thread) { return thread % kRunsAcross * kRun; }

  OPSEL_DEVICE static void accumulate(const Shared& shared, int row, int column, Sums& sums) {
    if (row >= shared.tile.rows || column >= shared.tile.columns) return;
    OPSEL_NO_UNROLL
    for (int k = 0; k < kDepth; ++k) {
      OPSEL_UNROLL
      for (int i = 0; i < kRows; ++i) {
        OPSEL_UNROLL
        for (int j = 0; j < kRun; ++j) {
          sums[i][j] = sums[i][j] + shared.a[k][row + i] * shared.b[k][column + j];
        }
      }
    }
  }

  OPSEL_DEVICE static void move_to_totals(Sums& sums, Sums& totals) {
    OPSEL_UNROLL
    for (int i = 0; i < kRows; ++i) {
      OPSEL_UNROLL
      for (int j = 0; j < kRun; ++j) totals[i][j] = totals[i][j] + sums[i][j];
    }
    sums = {};
  }

  OPSEL_DEVICE void operator()(std::int64_t block, Shared& shared) const {
    const ProductView& tile = shared.tile;
    if (!find_tile(products, block, kShortTile, shared.tile)) return;
    PerThread<Sums> sums;
    PerThread<Sums> totals;
    each_thread([&](int thread) { sums[thread] = totals[thread] = {}; });
    for (std::int64_t start = 0; start < tile.depth; start += kDepth) {
      each_thread([&](int thread) {
        fill<kShortTile>(shared.a, Factor::a_of(tile), start, thread);
        fill<kTileColumns>(shared.b, Factor::b_of(tile), start, thread);
      });
      const bool ends_stretch = (start + kDepth) % kStretch == 0 || start + kDepth >= tile.depth;
      each_thread([&](int thread) {
        accumulate(shared, row_of(thread), column_of(thread), sums[thread]);
        if (ends_stretch) move_to_totals(sums[thread], totals[thread]);
      });
    }
    each_thread([&](int thread) {
      OPSEL_UNROLL
      for (int i = 0; i < kRows; ++i) {
        finish(tile, products.epilogue, row_of(thread) + i, column_of(thread), totals[thread][i]);
      }
    });
  }

  Products products;
};

template <class V>
struct EpilogueAlone {
  struct Shared {
    ProductView tile;
  };

  OPSEL_DEVICE void operator()(std::int64_t block, Shared& shared) const {
    const ProductView& tile = shared.tile;
    if (!find_tile(products, block, kShortTile, shared.tile)) return;
    each_thread([&](int thread) {
      const int column = thread % kRunsAcross * kRun;
      const int length = tile[kA].data == nullptr ? 0 : run_length(tile.columns - column);
      OPSEL_NO_UNROLL
      for (int row = thread / kRunsAcross; row < tile.rows; row += kThreads / kRunsAcross) {
        finish(tile, products.epilogue, row, column, load_row<V>(tile[kA], row, column, length));
      }
    });
  }

  Products products;
};

struct WritePointers {
  OPSEL_DEVICE void operator()(std::int64_t position) const {
    ProductView view = first;
    view.advance(batch.offsets(position));
    tables[position] = view[kA].data;
    tables[batch.count + position] = view[kB].data;
    tables[2 * batch.count + position] = view[kOut].data;
  }

  ProductView first;
  Batch batch;
  void** tables;
};

template <template <class> class Kernel>
void launch_for(const Products& products, DType sum, void* stream) {
  const auto launch = [&]<class V>(V) {
    launch_blocks(Kernel<V>{products}, products.tiles(kShortTile), stream);
  };
  if (sum == DType::kF32) return launch(float{});
  if (sum == DType::kF64) return launch(double{});
  if (sum == DType::kI32) return launch(std::uint32_t{});
  if (sum == DType::kI64) return launch(std::uint64_t{});
  if (sum == DType::kC64) return launch(Complex<float>{});
  launch(Complex<double>{});
}

}  // namespace

DType sum_type(const Product& product) {
  const DType a = product[kA].dtype;
  if (is_half(a)) return DType::kF32;
  if (!is_integer(a) || a == DType::kI64) return a;
  // Sums that are scaled may not wrap, and 255 * 128 * 2^16 is just under 2^31.
  return is_float(product[kOut].dtype) && product.depth > 1 << 16 ? DType::kI64 : DType::kI32;
}

void TileKernel::queue(const Products& products, void* stream) const {
  if (uses_tensor_cores) return queue_tensor_core(products, dtype, tile_rows, stream);
  launch_for<Tiled>(products, dtype, stream);
}

void queue_epilogue(const Products& products, DType sum, void* stream) {
  launch_for<EpilogueAlone>(products, sum, stream);
}

void queue_pointer_tables(const ProductView& first, const Batch& batch, void** tables,
                          void* stream) {
  launch_items(WritePointers{first, batch, tables}, batch.count, stream);
}

}  // namespace opsel::dnn::cuda
