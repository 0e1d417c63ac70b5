#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "src/context.h"

namespace opsel::runtime {

// Plans and executes in one call, keeping the most recently used plans.
class OneShot {
 public:
  static constexpr std::size_t kMaxPlans = 1024;

  // `context` must outlive it.
  explicit OneShot(Context& context);

  void run(const opsel_description& description, const opsel_argument* arguments,
           const opsel_policy* policy, void* stream);
  // Call it when the records change, so that later calls follow them.
  void forget();

 private:
  struct Entry;
  using Entries = std::list<std::shared_ptr<const Entry>>;

  std::shared_ptr<const Entry> find(std::string_view key);
  std::shared_ptr<const Entry> add(std::string_view key, const opsel_description& description,
                                   const opsel_argument* arguments, const opsel_policy* policy);

  Context& context_;
  const dnn::Accelerator* accelerator_;
  // Then no thread keeps a workspace, since a thread may outlive the allocator.
  bool has_host_allocator_;
  std::mutex mutex_;
  Entries entries_;  // The most recently used first.
  std::unordered_map<std::string_view, Entries::iterator> by_key_;
};

}  // namespace opsel::runtime
