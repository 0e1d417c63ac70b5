#include "dnn/cpu/onednn.h"

#include <algorithm>
#include <mutex>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <utility>

#include "dnn/cpu/host.h"

namespace opsel::dnn::cpu::onednn {
namespace {

bool has_isa(dnnl::cpu_isa isa) {
  const auto bits = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}

Isa effective_isa() {
  if (has_isa(dnnl::cpu_isa::avx512_core_bf16)) return Isa::kAvx512Bf16;
  if (has_isa(dnnl::cpu_isa::avx512_core)) return Isa::kAvx512;
  return has_isa(dnnl::cpu_isa::avx2) ? Isa::kAvx2 : Isa::kBaseline;
}

// oneDNN splits work for this thread's setting, which the host may be using too.
class ScopedConcurrency {
 public:
  explicit ScopedConcurrency(int threads) {
    dnnl_threadpool_interop_get_max_concurrency(&before_);
    dnnl_threadpool_interop_set_max_concurrency(threads);
  }
  ScopedConcurrency(const ScopedConcurrency&) = delete;
  ScopedConcurrency& operator=(const ScopedConcurrency&) = delete;
  ~ScopedConcurrency() { dnnl_threadpool_interop_set_max_concurrency(before_); }

 private:
  int before_ = 1;
};

class ExecutorPool final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit ExecutorPool(int threads) : threads_(threads) {}

  int get_num_threads() const override { return threads_; }
  bool get_in_parallel() const override { return in_task; }
  std::uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int count, const std::function<void(int, int)>& task) override {
    executor->run(count, [&](int index) {
      const bool before = std::exchange(in_task, true);
      task(index, count);
      in_task = before;
    });
  }

  Executor* executor = nullptr;

 private:
  static inline thread_local bool in_task = false;
  int threads_;
};

// The stream and memory objects of one call. They cost more to make than a small product does.
struct Binding {
  Binding(const std::vector<Primitive::Argument>& layouts, int threads)
      : pool(threads), stream(dnnl::threadpool_interop::make_stream(engine(), &pool)) {
    for (const auto& [role, layout] : layouts) {
      memories.emplace_back(layout, engine(), nullptr);
      arguments.push_back({role, memories.back().get()});
    }
  }

  void run(const dnnl::primitive& primitive, Executor& executor) {
    const ScopedConcurrency concurrency(pool.get_num_threads());
    pool.executor = &executor;
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive.get(), stream.get(), static_cast<int>(arguments.size()),
                               arguments.data()),
        "oneDNN could not execute a primitive");
  }

  ExecutorPool pool;
  dnnl::stream stream;
  std::vector<dnnl::memory> memories;
  std::vector<dnnl_exec_arg_t> arguments;
};

}  // namespace

// One primitive's idle bindings: as many as it has had callers at once.
class Bindings {
 public:
  std::unique_ptr<Binding> take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Binding> binding = std::move(idle_.back());
    idle_.pop_back();
    return binding;
  }
  void give_back(std::unique_ptr<Binding> binding) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(binding));
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Binding>> idle_;
};

std::string version() {
  const dnnl_version_t& loaded = *dnnl_version();
  return concat(loaded.major, ".", loaded.minor, ".", loaded.patch);
}

std::string revision(int own) { return concat(own, "+", version()); }

Availability is_usable(const Machine& machine) {
  if (dnnl_version()->cpu_runtime != DNNL_RUNTIME_THREADPOOL) {
    return "the oneDNN that this process loaded is not a threadpool build";
  }
  // Its limit is global and the host's to set.
  if (machine.isa < best_isa() && machine.isa < effective_isa()) {
    return "oneDNN would exceed the instruction set limit; set ONEDNN_MAX_CPU_ISA too";
  }
  return kAvailable;
}

bool has_vnni() {
  return has_isa(dnnl::cpu_isa::avx512_core_vnni) ||
         (has_isa(dnnl::cpu_isa::avx2_vnni) && !has_isa(dnnl::cpu_isa::avx512_core));
}

bool has_amx() { return has_isa(dnnl::cpu_isa::avx512_core_amx); }

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

dnnl::memory::data_type type_of(DType dtype) {
  using Type = dnnl::memory::data_type;
  switch (dtype) {
    case DType::kF32:
      return Type::f32;
    case DType::kBF16:
      return Type::bf16;
    case DType::kF16:
      return Type::f16;
    case DType::kI8:
      return Type::s8;
    case DType::kU8:
      return Type::u8;
    case DType::kI32:
      return Type::s32;
    default:
      return Type::undef;
  }
}

dnnl::memory::desc describe(const Layout& layout) {
  // Arbitrary strides on size-1 dimensions have collided in its primitive cache.
  Layout plain = layout;
  for (int dim = plain.rank() - 1, inner = -1; dim >= 0; inner = dim--) {
    if (plain.shape[dim] != 1) continue;
    plain.strides[dim] =
        inner < 0 ? 1 : plain.slice(inner, plain.rank()).extent().size() / size_of(plain.dtype);
  }
  dnnl::memory::desc described({plain.shape.begin(), plain.shape.end()}, type_of(plain.dtype),
                               dnnl::memory::dims(plain.strides.begin(), plain.strides.end()),
                               /*allow_empty=*/true);
  if (!described) fail(OPSEL_UNAVAILABLE, "oneDNN cannot describe ", layout);
  return described;
}

Primitive::Primitive(const Describe& describe, const std::vector<int>& roles, Builder& builder)
    : threads_(builder.machine().threads), bindings_(std::make_shared<Bindings>()) {
  const ScopedConcurrency concurrency(threads_);
  try {
    const dnnl::primitive_desc_base descriptor = describe();
    if (!descriptor) fail(OPSEL_UNAVAILABLE, "oneDNN has no implementation for it on this CPU");
    if (std::string_view(descriptor.impl_info_str()).find("ref") != std::string_view::npos) {
      fail(OPSEL_UNAVAILABLE, "oneDNN has only its slow reference implementation for it");
    }
    primitive_ = dnnl::primitive(descriptor.get());
    for (const int role : roles) {
      arguments_.push_back({role, descriptor.query_md(dnnl::query::exec_arg_md, role)});
    }
    arguments_.push_back({DNNL_ARG_SCRATCHPAD, descriptor.scratchpad_desc()});
  } catch (const dnnl::error& error) {
    fail(OPSEL_UNAVAILABLE, "oneDNN refuses it: ", error.what());
  }
  scratchpad_ = builder.reserve(static_cast<std::int64_t>(arguments_.back().layout.get_size()));
}

const dnnl::memory::desc& Primitive::layout_of(int role) const {
  return std::ranges::find(arguments_, role, &Argument::role)->layout;
}

void Primitive::run(const Call& call, Data arguments) const {
  std::unique_ptr<Binding> binding = bindings_->take();
  if (!binding) binding = std::make_unique<Binding>(arguments_, threads_);
  for (std::size_t i = 0; i + 1 < arguments_.size(); ++i) {
    binding->memories[i].set_data_handle(arguments[i]);
  }
  binding->memories.back().set_data_handle(call.at(scratchpad_));
  binding->run(primitive_, call.executor);
  bindings_->give_back(std::move(binding));
}

}  // namespace opsel::dnn::cpu::onednn
