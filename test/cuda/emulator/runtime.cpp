#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "test/conformance/guarded_memory.h"
#include "test/cuda/emulator/machine.h"

using opsel::test::emulator::Work;

struct CUgraph_st {
  std::vector<Work> work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};
struct CUmemPoolHandle_st {};
struct CUstream_st {
  int gpu = 0;
  bool is_blocking = true;
  std::vector<Work> queued = {};
  std::unique_ptr<CUgraph_st> capture = {};
  bool is_spoilt = false;
};

namespace opsel::test::emulator {
namespace {

constexpr int kGpus = 2;

constexpr std::size_t kAlignment = 256;

thread_local int current = 0;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

std::size_t memory_bytes() {
  const char* limit = std::getenv("OPSEL_EMULATED_BYTES");
  return limit == nullptr ? std::size_t{4} << 30 : std::stoull(limit);
}

class Memory {
 public:
  cudaError_t allocate(void** pointer, std::size_t bytes) {
    bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    if (bytes > available()) return cudaErrorMemoryAllocation;
    auto block = std::make_unique<GuardedMemory>(bytes, /*guard_at_end=*/true);
    protect(*block, PROT_NONE);
    *pointer = block->data();
    used_ += bytes;
    blocks_.emplace(block->data(), std::move(block));
    return cudaSuccess;
  }
  void free(void* pointer) {
    const GuardedMemory* block = find(pointer);
    require(block != nullptr && block->data() == pointer, "only an allocation can be freed");
    used_ -= std::to_address(block->pages().end()) - block->data();
    exposed_.erase(block);
    blocks_.erase(block->data());
  }
  std::size_t available() const { return memory_bytes() - used_; }

  const GuardedMemory* find(const void* pointer) const {
    const auto* address = static_cast<const std::byte*>(pointer);
    auto after = blocks_.upper_bound(address);
    if (after == blocks_.begin()) return nullptr;
    const GuardedMemory& block = *(--after)->second;
    return address < std::to_address(block.pages().end()) ? &block : nullptr;
  }

  void expose(const GuardedMemory* block) {
    if (block != nullptr && exposed_.insert(block).second) protect(*block, PROT_READ | PROT_WRITE);
  }
  void expose_all() {
    for (const auto& [start, block] : blocks_) expose(block.get());
  }
  void hide() {
    for (const GuardedMemory* block : std::exchange(exposed_, {})) protect(*block, PROT_NONE);
  }

 private:
  static void protect(const GuardedMemory& block, int access) {
    mprotect(block.pages().data(), block.pages().size(), access);
  }

  std::map<const std::byte*, std::unique_ptr<GuardedMemory>> blocks_;
  std::set<const GuardedMemory*> exposed_;
  std::size_t used_ = 0;
};

struct Machine {
  CUstream_st& stream(void* handle) {
    return handle == nullptr ? defaults[current] : *static_cast<CUstream_st*>(handle);
  }

  cudaError_t queue(void* handle, Work work) {
    CUstream_st& target = stream(handle);
    if (target.gpu != current) return cudaErrorInvalidResourceHandle;
    (target.capture ? target.capture->work : target.queued).push_back(std::move(work));
    return cudaSuccess;
  }

  void run(CUstream_st& target) {
    for (const Work& work : std::exchange(target.queued, {})) work();
    memory.hide();
  }

  // Unless its thread is relaxed, a call that allocates or waits spoils every capture.
  cudaError_t check_no_capture() {
    cudaError_t status = cudaSuccess;
    for (CUstream_st* each : streams) {
      if (!each->capture || capture_mode == cudaStreamCaptureModeRelaxed) continue;
      each->is_spoilt = true;
      status = cudaErrorStreamCaptureUnsupported;
    }
    return status;
  }

  std::recursive_mutex mutex;
  Memory memory;
  std::array<CUstream_st, kGpus> defaults = {{{0}, {1}}};
  std::set<CUstream_st*> streams = {&defaults.front(), &defaults.back()};
};

// The machine, for as long as one call lasts. It outlives every static that holds a buffer.
class Locked {
 public:
  Locked() : lock_(machine().mutex) {}
  Machine* operator->() const { return &machine(); }

 private:
  static Machine& machine() {
    static auto* const only = new Machine;
    return *only;
  }
  std::scoped_lock<std::recursive_mutex> lock_;
};

template <class T>
cudaError_t give(T* place, T value) {
  *place = value;
  return cudaSuccess;
}

template <class T>
cudaError_t destroy(T* handle) {
  delete handle;
  return cudaSuccess;
}

}  // namespace

cudaError_t queue_kernel(void* stream, Work work) {
  return Locked()->queue(stream, [work = std::move(work)] {
    Locked()->memory.expose_all();
    work();
  });
}

int current_gpu() { return current; }

void require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "the emulated GPU faulted: %s\n", rule);
  std::abort();
}

}  // namespace opsel::test::emulator

using namespace opsel::test::emulator;

cudaError_t cudaGetDeviceCount(int* count) { return give(count, kGpus); }
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaInitDevice(int, unsigned, unsigned) { return cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return give(device, current); }
cudaError_t cudaSetDevice(int device) { return give(&current, device); }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "the call breaks a rule of CUDA's";
}

// The second is so small that small problems fill it.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  std::snprintf(properties->name, sizeof properties->name, "Emulated GPU");
  properties->major = device == 0 ? 9 : 8;
  properties->multiProcessorCount = device == 0 ? 132 : 3;
  properties->l2CacheSize = 4096;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  const Locked machine;
  const cudaError_t status = machine->check_no_capture();
  return status == cudaSuccess ? machine->memory.allocate(pointer, bytes) : status;
}
cudaError_t cudaFree(void* pointer) {
  const Locked machine;
  for (CUstream_st* stream : machine->streams) machine->run(*stream);
  machine->memory.free(pointer);
  return machine->check_no_capture();
}
cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = memory_bytes();
  return give(free, Locked()->memory.available());
}
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  const bool is_ours = Locked()->memory.find(pointer) != nullptr;
  return give(&attributes->type, is_ours ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
  return give(pool, new CUmemPoolHandle_st);
}
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) { return destroy(pool); }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
cudaError_t cudaMallocFromPoolAsync(void** pointer, std::size_t bytes, cudaMemPool_t,
                                    cudaStream_t) {
  return Locked()->memory.allocate(pointer, bytes);
}
// It goes when the stream has passed this point, or with the graph.
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  const std::shared_ptr<void> held(pointer, [](void* memory) { Locked()->memory.free(memory); });
  return Locked()->queue(stream, [held] {});
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  return Locked()->queue(stream, [=] {
    const Locked machine;
    machine->memory.expose(machine->memory.find(to));
    machine->memory.expose(machine->memory.find(from));
    std::memcpy(to, from, bytes);
  });
}
cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t bytes, cudaStream_t stream) {
  return queue_kernel(stream, [=] { std::memset(to, byte, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  *stream = new CUstream_st{current, flags != cudaStreamNonBlocking};
  Locked()->streams.insert(*stream);
  return cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const Locked machine;
  machine->run(*stream);
  machine->streams.erase(stream);
  return destroy(stream);
}
cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  const Locked machine;
  CUstream_st& stream = machine->stream(handle);
  if (stream.capture) {
    stream.is_spoilt = true;
    return cudaErrorStreamCaptureUnsupported;
  }
  machine->run(stream);
  return machine->check_no_capture();
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return give(event, new CUevent_st); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Locked()->queue(stream, [event] { event->time = std::chrono::steady_clock::now(); });
}
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return give(milliseconds,
              std::chrono::duration<float, std::milli>(end->time - start->time).count());
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  const Locked machine;
  stream->capture = std::make_unique<CUgraph_st>();
  return give(&stream->is_spoilt, false);
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const Locked machine;
  *graph = stream->capture.release();
  return stream->is_spoilt ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}
cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  const Locked machine;
  const auto blocks = [](const CUstream_st* each) { return each->capture && each->is_blocking; };
  if (handle == nullptr && std::ranges::any_of(machine->streams, blocks)) {
    return cudaErrorStreamCaptureImplicit;
  }
  return give(status, machine->stream(handle).capture ? cudaStreamCaptureStatusActive
                                                      : cudaStreamCaptureStatusNone);
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long) {
  return give(runnable, new CUgraphExec_st{*graph});
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
  return Locked()->queue(stream, [all = runnable->work] {
    for (const Work& work : all) work();
  });
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) { return destroy(runnable); }
