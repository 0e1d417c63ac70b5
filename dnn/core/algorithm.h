#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dnn/core/device.h"
#include "dnn/core/plan.h"
#include "dnn/core/problem.h"

namespace opsel::dnn {

// A set of opsel_trait. OPSEL_DETERMINISTIC promises the same bits for every thread count and
// configuration; OPSEL_BATCH_INVARIANT promises them for a row in any batch.
using Traits = std::uint32_t;
inline constexpr Traits kReproducible = OPSEL_DETERMINISTIC | OPSEL_BATCH_INVARIANT;

// Empty when available, else the reason why not: a string literal.
using Availability = std::string_view;
inline constexpr Availability kAvailable;

// Tuning parameters, such as {{"rows", 96}, {"threads", 2}}. Names are string literals.
class Config {
 public:
  using Entry = std::pair<std::string_view, std::int64_t>;

  Config() = default;
  Config(std::initializer_list<Entry> entries) : entries_(entries) {}
  explicit Config(std::vector<Entry> entries) : entries_(std::move(entries)) {}

  void add(std::string_view name, std::int64_t value) { entries_.emplace_back(name, value); }
  std::int64_t operator[](std::string_view name) const;
  // "rows=96,threads=2"
  std::string text() const;
  bool operator==(const Config&) const = default;

 private:
  std::vector<Entry> entries_;
};

// Appends `config` unless it is there already.
void add_distinct(std::vector<Config>& configs, Config config);

// What an algorithm asks for while it builds a plan.
class Builder {
 public:
  virtual const Device& device() const = 0;
  const Machine& machine() const { return device().machine(); }
  // `bytes` for each lane. Reserve all slots before planning a child.
  virtual Slot reserve(std::int64_t bytes, int lanes = 1) = 0;
  // Has the chooser plan a sub-operator, under what is left of the policy.
  virtual Child plan_child(const Problem& problem) = 0;

 protected:
  ~Builder() = default;
};

// One stateless way to run an operator. It sees canonical problems that have some output element.
class Algorithm {
 public:
  struct Info {
    std::string_view name;
    // Change it when old timings or configurations no longer hold: they become stale.
    std::string revision;
    Traits traits = 0;
  };

  explicit Algorithm(Info info) : info_(std::move(info)) {}
  Algorithm(const Algorithm&) = delete;
  Algorithm& operator=(const Algorithm&) = delete;
  virtual ~Algorithm() = default;

  std::string_view name() const { return info_.name; }
  const std::string& revision() const { return info_.revision; }
  virtual Traits traits(const Problem& /*problem*/) const { return info_.traits; }

  virtual Availability is_available(const Problem& problem, const Machine& machine) const = 0;
  // The heuristic takes the first preferred algorithm in the table, else the first available one.
  virtual bool is_preferred(const Problem& /*problem*/, const Machine& /*machine*/) const {
    return true;
  }
  // The heuristic's own comes first. No other configuration is ever built, whatever a cache says.
  virtual std::vector<Config> configs(const Problem& /*problem*/,
                                      const Machine& /*machine*/) const {
    return {Config()};
  }
  // May still refuse, by failing with OPSEL_UNAVAILABLE. The plan must not refer to `problem`.
  virtual PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const = 0;

 private:
  Info info_;
};

}  // namespace opsel::dnn
