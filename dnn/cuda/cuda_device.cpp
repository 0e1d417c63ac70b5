#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "dnn/core/accelerator.h"
#include "dnn/cuda/algorithms.h"
#include "dnn/cuda/copy.h"
#include "dnn/cuda/module.h"

namespace opsel::dnn::cuda {
namespace {

// What the pool of borrowed memory keeps between calls.
constexpr std::uint64_t kKeptBytes = 256 << 20;

// For calls that allocate or wait. By default they would spoil a capture on any other stream.
class BesideCaptures {
 public:
  explicit BesideCaptures(int ordinal) noexcept : current_(ordinal) {
    cudaThreadExchangeStreamCaptureMode(&mode_);
  }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  CurrentGpu current_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "make an event");
  return Event(event);
}

std::string cuda_version(cudaError_t (*query)(int*)) {
  int version = 0;
  check(query(&version), "tell its version");
  return concat(version / 1000, ".", version % 1000 / 10);
}

std::string cublas_version() {
  const std::size_t version = cublasLtGetVersion();
  return concat(version / 10000, ".", version / 100 % 100, ".", version % 100);
}

class CudaDevice final : public Device, private Accelerator {
 public:
  CudaDevice(const Registry& operators, int ordinal)
      : gpu_(ordinal),
        algorithms_(gpu_, operators),
        // The count of multiprocessors tells a part of a GPU from the whole.
        key_(concat(model(), ", ", architecture(), ", ", gpu_.properties().multiProcessorCount,
                    " SMs, CUDA ", cuda_version(cudaRuntimeGetVersion), ", cuBLAS ",
                    cublas_version())) {
    const BesideCaptures scope(ordinal);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
    stream_.reset(stream);
    cudaMemPoolProps where{};
    where.allocType = cudaMemAllocationTypePinned;
    where.location = {cudaMemLocationTypeDevice, ordinal};
    cudaMemPool_t pool = nullptr;
    check(cudaMemPoolCreate(&pool, &where), "make a memory pool");
    pool_.reset(pool);
    std::uint64_t kept = kKeptBytes;
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "size its pool");
  }

  const Machine& machine() const override { return machine_; }
  const std::string& key() const override { return key_; }
  const Registry& registry() const override { return algorithms_.registry(); }
  const Accelerator* accelerator() const override { return this; }

  Properties properties() const override {
    return {{"device", concat("cuda:", gpu_.ordinal())},
            {"model", model()},
            {"isa", architecture()},
            {"multiprocessors", concat(gpu_.properties().multiProcessorCount)},
            {"driver", cuda_version(cudaDriverGetVersion)},
            {"cuda", cuda_version(cudaRuntimeGetVersion)},
            {"cublas", cublas_version()}};
  }

  // Freeing it waits for the GPU, so work that was queued on it is safe.
  Buffer allocate(std::int64_t bytes, Use /*use*/) const override {
    const BesideCaptures scope(gpu_.ordinal());
    void* memory = nullptr;
    check(cudaMalloc(&memory, std::max<std::int64_t>(bytes, 1)),
          concat("allocate ", bytes, " bytes").c_str());
    return {static_cast<std::byte*>(memory), [ordinal = gpu_.ordinal()](std::byte* allocated) {
              const BesideCaptures freeing(ordinal);
              cudaFree(allocated);
            }};
  }

  PlanPtr plan_copy(const Layout& from, const Layout& to) const override {
    return plan_on(gpu_, [copy = describe_copy(from, to)](const Call& call) {
      queue_copy(copy, call.data[0], call.data[1], call.stream);
    });
  }

 private:
  std::string model() const { return gpu_.properties().name; }
  std::string architecture() const {
    return concat("sm_", gpu_.properties().major, gpu_.properties().minor);
  }

  void* stream() const override { return stream_.get(); }

  void copy(void* to, const void* from, std::int64_t bytes) const override {
    const BesideCaptures scope(gpu_.ordinal());
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()), "copy");
    wait();
  }

  void fill(void* memory, int byte, std::int64_t bytes) const override {
    const BesideCaptures scope(gpu_.ordinal());
    check(cudaMemsetAsync(memory, byte, bytes, stream_.get()), "fill memory");
    wait();
  }

  // While the GPU empties its cache the host queues the call, so launches are not what is timed.
  double seconds_per_call(std::int64_t calls, const std::function<void()>& call) const override {
    const BesideCaptures scope(gpu_.ordinal());
    const std::int64_t flushed_bytes = 2 * std::int64_t{gpu_.properties().l2CacheSize};
    const Buffer flushed = borrow(flushed_bytes, stream_.get());
    const std::array<Event, 2> events = {make_event(), make_event()};
    double seconds = 0;
    for (std::int64_t i = 0; i < calls; ++i) {
      check(cudaMemsetAsync(flushed.get(), 0, flushed_bytes, stream_.get()), "empty its cache");
      check(cudaEventRecord(events[0].get(), stream_.get()), "start a timer");
      call();
      check(cudaEventRecord(events[1].get(), stream_.get()), "stop a timer");
      wait();
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, events[0].get(), events[1].get()), "read a timer");
      seconds += 1e-3 * milliseconds;
    }
    return seconds / static_cast<double>(calls);
  }

  double available_memory() const override {
    const BesideCaptures scope(gpu_.ordinal());
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "measure its memory");
    return static_cast<double>(free);
  }

  bool is_capturing(void* stream) const override {
    const CurrentGpu current(gpu_.ordinal());
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    const cudaError_t error = cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status);
    // The default stream's answer while a stream that it would wait for is capturing.
    if (error == cudaErrorStreamCaptureImplicit) {
      cudaGetLastError();
      return true;
    }
    check(error, "examine the stream");
    return status != cudaStreamCaptureStatusNone;
  }

  Buffer borrow(std::int64_t bytes, void* stream) const override {
    const BesideCaptures scope(gpu_.ordinal());
    auto* const queue = static_cast<cudaStream_t>(stream);
    void* memory = nullptr;
    check(cudaMallocFromPoolAsync(&memory, bytes, pool_.get(), queue), "allocate a workspace");
    return {static_cast<std::byte*>(memory), [ordinal = gpu_.ordinal(), queue](std::byte* lent) {
              const BesideCaptures freeing(ordinal);
              cudaFreeAsync(lent, queue);
            }};
  }

  void wait() const { check(cudaStreamSynchronize(stream_.get()), "finish its work"); }

  Gpu gpu_;
  Algorithms algorithms_;
  Machine machine_;
  std::string key_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool_;
};

}  // namespace
}  // namespace opsel::dnn::cuda

opsel::dnn::Device* opsel_cuda_open(const char* version, const opsel::dnn::Registry& operators,
                                    int ordinal) {
  if (std::string_view(version) != OPSEL_VERSION) {
    opsel::dnn::fail(OPSEL_UNAVAILABLE,
                     "CUDA is unavailable: its module is from opsel " OPSEL_VERSION ", not ",
                     version);
  }
  return new opsel::dnn::cuda::CudaDevice(operators, ordinal);
}
