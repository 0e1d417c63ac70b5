// What the C ABI's opaque handles are.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "src/context.h"
#include "src/executable.h"
#include "src/one_shot.h"

namespace opsel::runtime {

// Names and values, with their C view.
class PropertyList {
 public:
  explicit PropertyList(dnn::Device::Properties properties) : owned_(std::move(properties)) {
    for (const auto& [name, value] : owned_) view_.push_back({name.c_str(), value.c_str()});
  }
  PropertyList(const PropertyList&) = delete;
  PropertyList& operator=(const PropertyList&) = delete;
  const std::vector<opsel_property>& view() const { return view_; }

 private:
  dnn::Device::Properties owned_;
  std::vector<opsel_property> view_;
};

}  // namespace opsel::runtime

struct opsel_problem {
  explicit opsel_problem(opsel::dnn::Problem made);

  // Made on demand, since planning needs neither.
  struct Texts {
    std::string text;
    std::string key;
  };
  const Texts& texts() const;

  opsel::dnn::Problem problem;
  std::vector<opsel_operand> operands;

 private:
  mutable std::once_flag texts_made_;
  mutable Texts texts_;
};

struct opsel_context {
  explicit opsel_context(std::shared_ptr<opsel::runtime::Context> context);

  std::shared_ptr<opsel::runtime::Context> shared;
  opsel::runtime::OneShot one_shot;
  opsel::runtime::PropertyList properties;
};

struct opsel_plan {
  std::shared_ptr<const opsel::runtime::Context> context;
  opsel::runtime::Executable executable;
  std::string choice;
};
