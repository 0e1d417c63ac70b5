#include "src/host_device.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "src/host_algorithm.h"

namespace opsel::runtime {
namespace {

class HostDevice final : public dnn::Device {
 public:
  HostDevice(std::unique_ptr<dnn::Device> device, const opsel_host& host,
             std::shared_ptr<void> lease)
      : lease_(std::move(lease)),
        device_(std::move(device)),
        allocator_(host.allocator),
        registry_(rows_with({host.algorithms, host.algorithm_count})) {}

  const dnn::Machine& machine() const override { return device_->machine(); }
  const std::string& key() const override { return device_->key(); }
  Properties properties() const override { return device_->properties(); }
  const dnn::Registry& registry() const override { return registry_; }
  dnn::PlanPtr plan_copy(const dnn::Layout& from, const dnn::Layout& to) const override {
    return device_->plan_copy(from, to);
  }

  bool has_allocator() const { return allocator_.allocate != nullptr; }

  dnn::Buffer allocate(std::int64_t bytes, Use use) const override {
    if (!has_allocator()) return device_->allocate(bytes, use);
    constexpr std::size_t kAlignment = dnn::kWorkspaceAlignment;
    const auto size = static_cast<std::size_t>(std::max<std::int64_t>(bytes, 1));
    void* memory = allocator_.allocate(allocator_.user, size, kAlignment);
    if (memory == nullptr) {
      dnn::fail(OPSEL_OUT_OF_MEMORY, "the host's allocator has no room for ", bytes, " bytes");
    }
    dnn::Buffer buffer(static_cast<std::byte*>(memory),
                       [allocator = allocator_, lease = lease_, size](std::byte* block) {
                         allocator.deallocate(allocator.user, block, size, kAlignment);
                       });
    if (reinterpret_cast<std::uintptr_t>(memory) % kAlignment != 0) {
      dnn::reject("the host's allocator ignored the alignment of ", kAlignment, " bytes");
    }
    return buffer;
  }

 private:
  std::vector<dnn::Registry::Row> rows_with(std::span<const opsel_algorithm> added) {
    const dnn::Registry& own = device_->registry();
    std::vector<dnn::Registry::Row> rows(own.rows().begin(), own.rows().end());
    for (const opsel_algorithm& given : added) {
      const dnn::Algorithm* algorithm = algorithms_.emplace_back(make_host_algorithm(given)).get();
      if (given.op == nullptr) dnn::reject("algorithm ", algorithm->name(), " names no operator");
      const dnn::Operator& op = own.find_operator(given.op);
      auto& table = std::ranges::find(rows, &op, &dnn::Registry::Row::op)->algorithms;
      if (std::ranges::count(table, algorithm->name(), &dnn::Algorithm::name) > 0) {
        dnn::reject(op.name(), " already has an algorithm ", algorithm->name());
      }
      const auto first_of_ours = std::ranges::find(table, own.algorithms(op).front());
      table.insert(given.preferred != 0 ? first_of_ours : table.end(), algorithm);
    }
    return rows;
  }

  std::shared_ptr<void> lease_;
  std::unique_ptr<dnn::Device> device_;
  opsel_allocator allocator_;
  std::vector<std::unique_ptr<const dnn::Algorithm>> algorithms_;
  dnn::Registry registry_;
};

}  // namespace

std::unique_ptr<dnn::Device> with_host(std::unique_ptr<dnn::Device> device, const opsel_host& host,
                                       std::shared_ptr<void> lease) {
  const bool allocates = host.allocator.allocate != nullptr;
  if (allocates != (host.allocator.deallocate != nullptr)) {
    dnn::reject("an allocator needs both allocate and deallocate");
  }
  if (host.algorithms == nullptr && host.algorithm_count > 0) {
    dnn::reject("the host's list of algorithms is null");
  }
  if (!allocates && host.algorithm_count == 0) return device;
  if (device->accelerator() != nullptr) {
    dnn::fail(OPSEL_UNAVAILABLE, "a host's allocator and algorithms need device cpu");
  }
  return std::make_unique<HostDevice>(std::move(device), host, std::move(lease));
}

bool has_host_allocator(const dnn::Device& device) {
  const auto* hosted = dynamic_cast<const HostDevice*>(&device);
  return hosted != nullptr && hosted->has_allocator();
}

}  // namespace opsel::runtime
