#include "dnn/cuda/gpu.h"

namespace opsel::dnn::cuda {
namespace {

constexpr int kOldestArchitecture = 8;

void expect_gpu(int ordinal) {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    fail(OPSEL_UNAVAILABLE, "CUDA is unavailable: ",
         driver == 0 ? "there is no NVIDIA driver" : cudaGetErrorString(status));
  }
  if (ordinal >= count) {
    fail(OPSEL_UNAVAILABLE, "there is no GPU ", ordinal, ": CUDA sees ", count);
  }
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or CUB would report it again, as its own.
  fail(status == cudaErrorMemoryAllocation ? OPSEL_OUT_OF_MEMORY : OPSEL_INTERNAL_ERROR,
       "CUDA could not ", action, ": ", cudaGetErrorString(status));
}

void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED    ? OPSEL_OUT_OF_MEMORY
       : status == CUBLAS_STATUS_NOT_SUPPORTED ? OPSEL_UNAVAILABLE
                                               : OPSEL_INTERNAL_ERROR,
       "cuBLAS could not ", action, ": ", cublasLtGetStatusString(status));
}

// A failure here is a lost context, which the work that follows reports.
CurrentGpu::CurrentGpu(int ordinal) noexcept {
  int current = ordinal;
  cudaGetDevice(&current);
  if (current == ordinal) return;
  previous_ = current;
  cudaSetDevice(ordinal);
}

CurrentGpu::~CurrentGpu() {
  if (previous_ >= 0) cudaSetDevice(previous_);
}

Gpu::Gpu(int ordinal) : ordinal_(ordinal) {
  expect_gpu(ordinal);
  check(cudaGetDeviceProperties(&properties_, ordinal), "describe the GPU");
  if (properties_.major < kOldestArchitecture) {
    fail(OPSEL_UNAVAILABLE, static_cast<const char*>(properties_.name), " has compute capability ",
         properties_.major, ".", properties_.minor, ", and opsel needs 8.0 or later");
  }
  check(cudaInitDevice(ordinal, 0, 0), "open the GPU");
  const CurrentGpu current(ordinal);
  cublasHandle_t blas = nullptr;
  check(cublasCreate(&blas), "start");
  blas_.reset(blas);
  cublasLtHandle_t lt = nullptr;
  check(cublasLtCreate(&lt), "start");
  lt_.reset(lt);
}

void Gpu::set_up_blas(void* stream, void* workspace, std::int64_t bytes, MathMode math) const {
  // In this order, since setting the stream discards the workspace.
  check(cublasSetStream(blas_.get(), static_cast<cudaStream_t>(stream)), "set the stream");
  check(cublasSetWorkspace(blas_.get(), workspace, bytes), "set the workspace");
  check(cublasSetMathMode(blas_.get(), math == MathMode::kReduced
                                           ? CUBLAS_DEFAULT_MATH
                                           : CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "set the math mode");
}

bool is_host_memory(const void* pointer) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer), "locate an operand");
  return attributes.type == cudaMemoryTypeUnregistered || attributes.type == cudaMemoryTypeHost;
}

}  // namespace opsel::dnn::cuda
