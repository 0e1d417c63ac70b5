// What every oneDNN algorithm needs: its threads are our executor's, its scratchpad is our
// workspace, and its precision does not follow the host's settings.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <string>
#include <vector>

#include "dnn/core/algorithm.h"

namespace opsel::dnn::cpu::onednn {

std::string version();
// An algorithm's own revision with the library's version, so that an upgrade makes it stale.
std::string revision(int own);
// Whether the loaded library may be used at all on this machine.
Availability is_usable(const Machine& machine);
// Its int8 kernels saturate without.
bool has_vnni();
bool has_amx();

const dnnl::engine& engine();
dnnl::primitive_attr attributes();
// Undefined for a type that oneDNN lacks.
dnnl::memory::data_type type_of(DType dtype);
dnnl::memory::desc describe(const Layout& layout);

class Bindings;

// A primitive that many threads may run at once.
class Primitive {
 public:
  struct Argument {
    int role;  // DNNL_ARG_SRC and so on.
    dnnl::memory::desc layout;
  };
  // Makes the descriptor, with allow_empty set.
  using Describe = std::function<dnnl::primitive_desc_base()>;

  // Fails as unavailable if oneDNN has no implementation, or only its reference one. Reserves the
  // scratchpad. `roles` are the arguments that `run` will take.
  Primitive(const Describe& describe, const std::vector<int>& roles, Builder& builder);

  const dnnl::memory::desc& layout_of(int role) const;
  void run(const Call& call, Data arguments) const;

 private:
  dnnl::primitive primitive_;
  std::vector<Argument> arguments_;
  Slot scratchpad_;
  int threads_;
  std::shared_ptr<Bindings> bindings_;
};

}  // namespace opsel::dnn::cpu::onednn
