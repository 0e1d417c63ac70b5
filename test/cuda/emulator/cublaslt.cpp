// The cuBLASLt calls that need a GPU. Descriptors work without one, so they are the real library's,
// which thereby checks the type of every attribute that opsel sets or reads.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <utility>

#include "test/cuda/emulator/machine.h"
#include "test/cuda/emulator/plain_gemm.h"

using namespace opsel::test::emulator;

struct cublasLtContext {
  int gpu = current_gpu();
};

namespace {

// The pretend algorithms, best first. A tile's number is its place here, from 1.
struct Offer {
  std::uint32_t alignment;
  std::size_t workspace;
  cublasLtReductionScheme_t scheme;
};
constexpr std::array<Offer, 4> kOffers = {{{16, 0, CUBLASLT_REDUCTION_SCHEME_INPLACE},
                                           {16, 1024, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
                                           {16, 0, CUBLASLT_REDUCTION_SCHEME_NONE},
                                           {1, 0, CUBLASLT_REDUCTION_SCHEME_NONE}}};

template <class T, class Object, class Attribute>
T get(cublasStatus_t (*getter)(Object*, Attribute, void*, std::size_t, std::size_t*),
      Object* object, Attribute attribute) {
  T value{};
  std::size_t written = 0;
  require(getter(object, attribute, &value, sizeof value, &written) == CUBLAS_STATUS_SUCCESS,
          "an attribute can be read");
  return value;
}

struct Layout {
  Layout(cublasLtMatrixLayout_t layout, cublasOperation_t operation) {
    constexpr auto kGet = cublasLtMatrixLayoutGetAttribute;
    matrix = {nullptr, get<cudaDataType>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_TYPE),
              get<std::int64_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_LD), operation};
    rows = get<std::int64_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = get<std::int64_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_COLS);
    if (operation == CUBLAS_OP_T) std::swap(rows, columns);
    count = get<std::int32_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    stride = get<std::int64_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
  }

  PlainGemm::Matrix matrix;
  std::int64_t rows, columns, count, stride;
};

struct Request {
  static constexpr auto kGet = cublasLtMatmulDescGetAttribute;

  Request(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t first,
          cublasLtMatrixLayout_t second, cublasLtMatrixLayout_t out)
      : a(first, get<cublasOperation_t>(kGet, operation, CUBLASLT_MATMUL_DESC_TRANSA)),
        b(second, get<cublasOperation_t>(kGet, operation, CUBLASLT_MATMUL_DESC_TRANSB)),
        c(out, CUBLAS_OP_N),
        gemm{c.rows,
             c.columns,
             a.columns,
             a.matrix,
             b.matrix,
             c.matrix,
             get<cublasComputeType_t>(kGet, operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE)},
        epilogue(get<std::uint32_t>(kGet, operation, CUBLASLT_MATMUL_DESC_EPILOGUE)) {
    require(handle->gpu == current_gpu(), "a handle is used with its own GPU current");
    require(a.rows == c.rows && b.columns == c.columns && a.columns == b.rows &&
                a.count == c.count && b.count == c.count,
            "the layouts agree");
    require(gemm.validate() == CUBLAS_STATUS_SUCCESS, "the layouts and types are valid");
    if ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) {
      gemm.bias = get<const void*>(kGet, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
    }
    if ((epilogue & CUBLASLT_EPILOGUE_RELU) != 0) gemm.function = PlainGemm::Function::kRelu;
    if ((epilogue & CUBLASLT_EPILOGUE_GELU) != 0) gemm.function = PlainGemm::Function::kGelu;
  }

  bool allows(const Offer& offer) const {
    if (gemm.a.type != CUDA_R_8I) return true;
    return offer.alignment > 1 && epilogue == CUBLASLT_EPILOGUE_DEFAULT &&
           gemm.a.operation == CUBLAS_OP_T && gemm.b.operation == CUBLAS_OP_N &&
           (gemm.a.leading | gemm.b.leading) % 4 == 0;
  }

  Layout a, b, c;
  PlainGemm gemm;
  std::uint32_t epilogue;
};

const Offer& offer_of(const cublasLtMatmulAlgo_t* algo) {
  return kOffers.at(
      get<std::uint32_t>(cublasLtMatmulAlgoConfigGetAttribute, algo, CUBLASLT_ALGO_CONFIG_TILE_ID) -
      1);
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new cublasLtContext;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  const Request request(handle, operation, a, b, d);
  constexpr auto kGet = cublasLtMatmulPreferenceGetAttribute;
  auto alignments = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(request.gemm.bias));
  for (const auto which :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    alignments |= get<std::uint32_t>(kGet, preference, which);
  }
  const auto schemes =
      get<std::uint32_t>(kGet, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
  const auto room = get<std::uint64_t>(kGet, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  *count = 0;
  for (std::uint32_t tile = 1; tile <= kOffers.size() && *count < most; ++tile) {
    const Offer& offer = kOffers[tile - 1];
    if (!request.allows(offer) || alignments % offer.alignment != 0 || offer.workspace > room ||
        (offer.scheme & ~schemes) != 0) {
      continue;
    }
    cublasLtMatmulHeuristicResult_t& result = results[(*count)++] = {};
    result.workspaceSize = offer.workspace;
    cublasLtMatmulAlgoConfigSetAttribute(&result.algo, CUBLASLT_ALGO_CONFIG_TILE_ID, &tile,
                                         sizeof tile);
  }
  return *count == 0 ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                       cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                       cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                       const cublasLtMatmulAlgo_t* algo,
                                       cublasLtMatmulHeuristicResult_t* result) {
  result->workspaceSize = offer_of(algo).workspace;
  return Request(handle, operation, a, b, d).allows(offer_of(algo)) ? CUBLAS_STATUS_SUCCESS
                                                                    : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, std::size_t workspace_bytes, cudaStream_t stream) {
  Request request(handle, operation, a_layout, b_layout, d_layout);
  const Offer& offer = offer_of(algo);
  require(c == d, "the emulator adds to the output only");
  if (workspace_bytes < offer.workspace || reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  request.gemm.set_scalars(alpha, beta);
  request.gemm.a.data = a;
  request.gemm.b.data = b;
  request.gemm.c.data = d;
  request.gemm.alignment = offer.alignment;
  request.gemm.rounds_parts = offer.scheme == CUBLASLT_REDUCTION_SCHEME_INPLACE;
  const cudaError_t status = queue_kernel(stream, [=] {
    std::fill_n(static_cast<char*>(workspace), offer.workspace, -1);
    for (std::int64_t i = 0; i < request.c.count; ++i) {
      PlainGemm one = request.gemm;
      one.a = one.a.after(i * request.a.stride);
      one.b = one.b.after(i * request.b.stride);
      one.c = one.c.after(i * request.c.stride);
      one.run();
    }
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
