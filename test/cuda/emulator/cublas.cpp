// The classic cuBLAS calls that opsel makes.
#include <cublas_v2.h>

#include <cstring>

#include "test/cuda/emulator/machine.h"
#include "test/cuda/emulator/plain_gemm.h"

using namespace opsel::test::emulator;

struct cublasContext {
  int gpu = current_gpu();
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

namespace {

// Queues `count` products. locate(gemm, i) sets one's pointers, on the device.
template <class Locate>
cublasStatus_t queue(cublasHandle_t handle, PlainGemm gemm, std::int64_t count, Locate locate) {
  if (const cublasStatus_t status = gemm.validate(); status != CUBLAS_STATUS_SUCCESS) return status;
  require(handle->gpu == current_gpu(), "a handle is used with its own GPU current");
  require(handle->workspace != nullptr, "without a workspace of the caller's, cuBLAS allocates");
  gemm.rounds_parts = (handle->math & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == 0;
  const cudaError_t status = queue_kernel(handle->stream, [=, state = *handle] {
    // Its ends show that the workspace is all there, and is not an operand.
    std::memset(state.workspace, 0xff, 256);
    static_cast<char*>(state.workspace)[state.workspace_bytes - 1] = -1;
    for (std::int64_t i = 0; i < count; ++i) {
      PlainGemm one = gemm;
      locate(one, i);
      one.run();
    }
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

auto from_tables(const void* const* a, const void* const* b, void* const* c) {
  return [=](PlainGemm& gemm, std::int64_t i) {
    gemm.a.data = a[i];
    gemm.b.data = b[i];
    gemm.c.data = c[i];
    gemm.alignment = 16;
  };
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->workspace = nullptr;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  if (reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = workspace;
  handle->workspace_bytes = bytes;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t math) {
  handle->math = math;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, std::int64_t m,
    std::int64_t n, std::int64_t k, const void* alpha, const void* a, cudaDataType a_type,
    std::int64_t lda, long long a_stride, const void* b, cudaDataType b_type, std::int64_t ldb,
    long long b_stride, const void* beta, void* c, cudaDataType c_type, std::int64_t ldc,
    long long c_stride, std::int64_t count, cublasComputeType_t compute, cublasGemmAlgo_t) {
  PlainGemm gemm{m,      n, k, {a, a_type, lda, op_a}, {b, b_type, ldb, op_b}, {c, c_type, ldc},
                 compute};
  gemm.set_scalars(alpha, beta);
  return queue(handle, gemm, count, [=](PlainGemm& one, std::int64_t i) {
    one.a = one.a.after(i * a_stride);
    one.b = one.b.after(i * b_stride);
    one.c = one.c.after(i * c_stride);
  });
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t op_a,
                               cublasOperation_t op_b, std::int64_t m, std::int64_t n,
                               std::int64_t k, const void* alpha, const void* a,
                               cudaDataType a_type, std::int64_t lda, const void* b,
                               cudaDataType b_type, std::int64_t ldb, const void* beta, void* c,
                               cudaDataType c_type, std::int64_t ldc, cublasComputeType_t compute,
                               cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx_64(handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, 0, b,
                                       b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, compute,
                                       algorithm);
}

cublasStatus_t cublasGemmBatchedEx_64(cublasHandle_t handle, cublasOperation_t op_a,
                                      cublasOperation_t op_b, std::int64_t m, std::int64_t n,
                                      std::int64_t k, const void* alpha, const void* const* a,
                                      cudaDataType a_type, std::int64_t lda, const void* const* b,
                                      cudaDataType b_type, std::int64_t ldb, const void* beta,
                                      void* const* c, cudaDataType c_type, std::int64_t ldc,
                                      std::int64_t count, cublasComputeType_t compute,
                                      cublasGemmAlgo_t) {
  PlainGemm gemm{m,      n, k, {{}, a_type, lda, op_a}, {{}, b_type, ldb, op_b}, {{}, c_type, ldc},
                 compute};
  gemm.set_scalars(alpha, beta);
  return queue(handle, gemm, count, from_tables(a, b, c));
}

cublasStatus_t cublasGemmGroupedBatchedEx_64(
    cublasHandle_t handle, const cublasOperation_t* op_a, const cublasOperation_t* op_b,
    const std::int64_t* m, const std::int64_t* n, const std::int64_t* k, const void* alphas,
    const void* const* a, cudaDataType a_type, const std::int64_t* lda, const void* const* b,
    cudaDataType b_type, const std::int64_t* ldb, const void* betas, void* const* c,
    cudaDataType c_type, const std::int64_t* ldc, std::int64_t groups, const std::int64_t* sizes,
    cublasComputeType_t compute) {
  if (c_type != a_type || a_type == CUDA_C_32F || a_type == CUDA_C_64F) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  for (std::int64_t i = 0, first = 0; i < groups; first += sizes[i++]) {
    PlainGemm gemm{m[i],
                   n[i],
                   k[i],
                   {{}, a_type, lda[i], op_a[i]},
                   {{}, b_type, ldb[i], op_b[i]},
                   {{}, c_type, ldc[i]},
                   compute};
    gemm.set_scalars(alphas, betas, i);
    const cublasStatus_t status =
        queue(handle, gemm, sizes[i], from_tables(a + first, b + first, c + first));
    if (status != CUBLAS_STATUS_SUCCESS) return status;
  }
  return CUBLAS_STATUS_SUCCESS;
}
