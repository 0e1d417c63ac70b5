#include <mma.h>

#include "dnn/cuda/matmul/tile.cuh"

namespace opsel::dnn::cuda {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int kFragment = 16;
constexpr int kDepth = 64;
// Two rows of four warps share a tile.
constexpr int kWarpsAcross = 4;
constexpr int kWarpColumns = kTileColumns / kWarpsAcross;
static_assert(2 * kWarpsAcross * kWarpSize == kThreads);

OPSEL_DEVICE_OUT_OF_LINE uint4 gather_bits(std::uint16_t* first, std::int64_t stride, int length) {
  const Run<std::uint16_t> run = read_run(first, stride, length);
  uint4 bits;
  memcpy(&bits, &run, sizeof bits);
  return bits;
}

// kSide by kDepth of a factor, in shared memory. Its lines run the way that the factor's runs do,
// and are padded by a run so that they start in different banks.
template <class Half, int kSide>
struct Panel {
  static constexpr int kRunsPerThread = kSide * kDepth / kRun / kThreads;
  // One thread's share, on its way from global memory.
  using Share = std::array<uint4, kRunsPerThread>;

  OPSEL_DEVICE static int pitch(bool along_depth) { return (along_depth ? kDepth : kSide) + kRun; }
  OPSEL_DEVICE static int index(bool along_depth, int side, int k) {
    return along_depth ? side * pitch(true) + k : k * pitch(false) + side;
  }

  OPSEL_DEVICE static void fetch(const Factor& factor, std::int64_t start, int thread,
                                 Share& share) {
    OPSEL_UNROLL
    for (int i = 0; i < kRunsPerThread; ++i) {
      const Factor::Piece piece = factor.piece<kSide, kDepth>(i * kThreads + thread, start);
      std::uint16_t* first = static_cast<std::uint16_t*>(factor.elements.data) + piece.offset;
      if (piece.length <= 0) {
        share[i] = {};
      } else if (piece.stride == 1 && piece.length == kRun && is_aligned(first, kVectorBytes)) {
        share[i] = *reinterpret_cast<const uint4*>(first);
      } else {
        share[i] = gather_bits(first, piece.stride, piece.length);
      }
    }
  }

  OPSEL_DEVICE void put(const Factor& factor, int thread, const Share& share) {
    OPSEL_UNROLL
    for (int i = 0; i < kRunsPerThread; ++i) {
      const Factor::Piece piece = factor.piece<kSide, kDepth>(i * kThreads + thread, 0);
      runs[index(factor.runs_along_depth(), piece.side, piece.k) / kRun] = share[i];
    }
  }

  template <bool kAlongDepth, class Fragment>
  OPSEL_DEVICE void load(Fragment& fragment, int side, int k) const {
    const Half* first = reinterpret_cast<const Half*>(&runs) + index(kAlongDepth, side, k);
    wmma::load_matrix_sync(fragment, first, pitch(kAlongDepth));
  }

  // Enough for either way. Fragments need 32-byte alignment.
  static_assert(kSide >= kDepth);
  alignas(32) std::array<uint4, kSide*(kDepth + kRun) / kRun> runs;
};

template <class Half, int kTileRows>
struct TensorCore {
  static constexpr int kWarpRows = kTileRows / 2;
  static constexpr int kDown = kWarpRows / kFragment;
  static constexpr int kAcross = kWarpColumns / kFragment;
  static constexpr int kSumPitch = kTileColumns + 4;

  template <class Use, class T, class Order = void>
  using Fragment = wmma::fragment<Use, kFragment, kFragment, kFragment, T, Order>;
  template <bool kIsRowMajor>
  using Order = std::conditional_t<kIsRowMajor, wmma::row_major, wmma::col_major>;
  using Sums = std::array<Fragment<wmma::accumulator, float>, kDown * kAcross>;
  using PanelA = Panel<Half, kTileRows>;
  using PanelB = Panel<Half, kTileColumns>;

  struct Panels {
    PanelA a;
    PanelB b;
  };
  struct Shared {
    ProductView tile;
    union {
      Panels panels;
      // Those of one row of warps, on their way to the epilogue.
      alignas(32) std::array<float, kWarpRows * kSumPitch> sums;
    };
  };

  OPSEL_DEVICE static int row_of(int warp) { return warp / kWarpsAcross * kWarpRows; }
  OPSEL_DEVICE static int column_of(int warp) { return warp % kWarpsAcross * kWarpColumns; }

  template <bool kAAlongDepth, bool kBAlongDepth>
  OPSEL_DEVICE static void multiply(const Panels& panels, int warp, Sums& sums) {
    OPSEL_NO_UNROLL
    for (int k = 0; k < kDepth; k += kFragment) {
      std::array<Fragment<wmma::matrix_b, Half, Order<!kBAlongDepth>>, kAcross> b;
      OPSEL_UNROLL
      for (int j = 0; j < kAcross; ++j) {
        panels.b.template load<kBAlongDepth>(b[j], column_of(warp) + j * kFragment, k);
      }
      OPSEL_UNROLL
      for (int i = 0; i < kDown; ++i) {
        Fragment<wmma::matrix_a, Half, Order<kAAlongDepth>> a;
        panels.a.template load<kAAlongDepth>(a, row_of(warp) + i * kFragment, k);
        OPSEL_UNROLL
        for (int j = 0; j < kAcross; ++j) {
          wmma::mma_sync(sums[i * kAcross + j], a, b[j], sums[i * kAcross + j]);
        }
      }
    }
  }

  OPSEL_DEVICE static void accumulate(const Shared& shared, int warp, Sums& sums) {
    if (row_of(warp) >= shared.tile.rows || column_of(warp) >= shared.tile.columns) return;
    const bool a = Factor::a_of(shared.tile).runs_along_depth();
    const bool b = Factor::b_of(shared.tile).runs_along_depth();
    if (a && b) return multiply<true, true>(shared.panels, warp, sums);
    if (a) return multiply<true, false>(shared.panels, warp, sums);
    if (b) return multiply<false, true>(shared.panels, warp, sums);
    multiply<false, false>(shared.panels, warp, sums);
  }

  // The next panels are fetched into registers while the warps multiply the present ones.
  OPSEL_DEVICE static void sum(Shared& shared, PerWarp<Sums>& sums) {
    const ProductView& tile = shared.tile;
    PerThread<typename PanelA::Share> next_a;
    PerThread<typename PanelB::Share> next_b;
    for (std::int64_t start = -kDepth; start < tile.depth; start += kDepth) {
      each_thread([&](int thread) {
        if (start >= 0) {
          shared.panels.a.put(Factor::a_of(tile), thread, next_a[thread]);
          shared.panels.b.put(Factor::b_of(tile), thread, next_b[thread]);
        }
        PanelA::fetch(Factor::a_of(tile), start + kDepth, thread, next_a[thread]);
        PanelB::fetch(Factor::b_of(tile), start + kDepth, thread, next_b[thread]);
      });
      if (start >= 0) each_warp([&](int warp) { accumulate(shared, warp, sums[warp]); });
    }
  }

  OPSEL_DEVICE void finish_rows(int first, Shared& shared, PerWarp<Sums>& sums) const {
    each_warp([&](int warp) {
      if (row_of(warp) != first) return;
      OPSEL_UNROLL
      for (int i = 0; i < kDown * kAcross; ++i) {
        const int at = (i / kAcross * kSumPitch + i % kAcross) * kFragment + column_of(warp);
        wmma::store_matrix_sync(&shared.sums[at], sums[warp][i], kSumPitch, wmma::mem_row_major);
      }
    });
    each_thread([&](int thread) {
      const int column = thread % kRunsAcross * kRun;
      OPSEL_NO_UNROLL
      for (int row = thread / kRunsAcross; row < kWarpRows; row += kThreads / kRunsAcross) {
        finish(shared.tile, products.epilogue, first + row, column,
               read_run(&shared.sums[row * kSumPitch + column], 1, kRun));
      }
    });
  }

  OPSEL_DEVICE void operator()(std::int64_t block, Shared& shared) const {
    if (!find_tile(products, block, kTileRows, shared.tile)) return;
    PerWarp<Sums> sums;
    each_warp([&](int warp) {
      OPSEL_UNROLL
      for (int i = 0; i < kDown * kAcross; ++i) wmma::fill_fragment(sums[warp][i], 0.0F);
    });
    sum(shared, sums);
    for (int first = 0; first < shared.tile.rows; first += kWarpRows) {
      finish_rows(first, shared, sums);
    }
  }

  Products products;
};

template <class Half>
void launch(const Products& products, int tile_rows, void* stream) {
  const std::int64_t tiles = products.tiles(tile_rows);
  if (tile_rows == kTallTile) {
    return launch_blocks(TensorCore<Half, kTallTile>{products}, tiles, stream);
  }
  launch_blocks(TensorCore<Half, kShortTile>{products}, tiles, stream);
}

}  // namespace

void queue_tensor_core(const Products& products, DType half, int tile_rows, void* stream) {
  (half == DType::kF16 ? launch<__half> : launch<__nv_bfloat16>)(products, tile_rows, stream);
}

}  // namespace opsel::dnn::cuda
