#include "dnn/cpu/cpu_device.h"

#include <hwy/base.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "dnn/cpu/copy_plan.h"
#include "dnn/cpu/host.h"
#if OPSEL_WITH_ONEDNN
#include "dnn/cpu/onednn.h"
#endif

namespace opsel::dnn::cpu {
namespace {

constexpr std::int64_t kHugePage = 2 << 20;

class CpuDevice final : public Device {
 public:
  CpuDevice(const Registry& registry, const Machine& machine)
      : registry_(registry),
        machine_(machine),
        key_(concat(cpu_model(), ", ", isa_name(), ", ", machine.threads,
                    machine.threads == 1 ? " thread" : " threads")) {}

  const Machine& machine() const override { return machine_; }
  const std::string& key() const override { return key_; }
  const Registry& registry() const override { return registry_; }

  Properties properties() const override {
    const auto supported = std::span(kIsaNames).first(static_cast<std::size_t>(best_isa()) + 1);
    return {
        {"device", "cpu"},
        {"model", cpu_model()},
        {"isa", std::string(isa_name())},
        {"supported_isas", join(supported, " ")},
        {"threads", concat(machine_.threads)},
        {"highway", concat(HWY_MAJOR, ".", HWY_MINOR, ".", HWY_PATCH)},
#if OPSEL_WITH_ONEDNN
        {"onednn", onednn::version()},
#endif
    };
  }

  Buffer allocate(std::int64_t bytes, Use use) const override {
    // Huge pages spare a stream of weights its TLB misses.
    const bool is_huge = use == Use::kWeights && bytes >= kHugePage;
    void* memory = nullptr;
    if (posix_memalign(&memory, is_huge ? kHugePage : kWorkspaceAlignment,
                       std::max<std::int64_t>(bytes, 1)) != 0) {
      fail(OPSEL_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes");
    }
    if (is_huge) madvise(memory, bytes, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(memory), std::free};
  }

  PlanPtr plan_copy(const Layout& from, const Layout& to) const override {
    return cpu::plan_copy(machine_, from, to);
  }

 private:
  std::string_view isa_name() const { return kIsaNames[static_cast<std::size_t>(machine_.isa)]; }

  const Registry& registry_;
  Machine machine_;
  std::string key_;
};

}  // namespace

Machine host_machine(int threads, Isa max_isa) {
  return {std::min(max_isa, best_isa()), threads, l2_bytes()};
}

std::unique_ptr<Device> make_device(const Registry& registry, const Machine& machine) {
  return std::make_unique<CpuDevice>(registry, machine);
}

}  // namespace opsel::dnn::cpu
