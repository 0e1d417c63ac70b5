// opsel._native, which _native.pyi describes. The public names are in the Python sources.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <exception>
#include <utility>

#include "python/native/call.h"
#include "python/native/session.h"

namespace opsel::python {
namespace {

using namespace nb::literals;

// "Unavailable" is a ValueError because an unfit `algo` or limit is the caller's to change.
void translate(const std::exception_ptr& thrown, void* unavailable) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const std::array<PyObject*, 7> by_status = {
        nullptr,           PyExc_ValueError, static_cast<PyObject*>(unavailable),
        PyExc_MemoryError, PyExc_OSError,    PyExc_ValueError,
        PyExc_RuntimeError};
    PyErr_SetString(by_status.at(error.status()), error.what());
  }
}

DLDevice device_of(std::optional<int> gpu) { return {gpu ? kDLCUDA : kDLCPU, gpu.value_or(0)}; }

const char* optional_text(nb::handle text, const char* name) {
  if (text.is_none()) return nullptr;
  if (!nb::isinstance<nb::str>(text)) {
    throw nb::type_error((std::string(name) + " must be a string").c_str());
  }
  return text_of(text);
}

template <bool kTakesLists>
nb::object run(const char* op, const nb::dict& inputs, const nb::dict& attributes, nb::handle out,
               nb::handle dtype, nb::handle algo) {
  return Call(op, inputs, attributes, kTakesLists).run(out, dtype, optional_text(algo, "algo"));
}

nb::list survey(const std::string& text, std::optional<int> gpu) {
  const Context context = session().context(device_of(gpu));
  const Policy policy = session().policy(nullptr);
  const Report report = [&] {
    const nb::gil_scoped_release unlocked;
    return context.survey(text, policy);
  }();
  nb::list rows;
  for (const Candidate& each : report) {
    rows.append(nb::make_tuple(each.choice, each.refusal ? each.refusal : each.failure,
                               each.workspace, each.traits, each.seconds, &each == report->pick));
  }
  return rows;
}

nb::dict properties(std::optional<int> gpu) {
  const Context context = session().context(device_of(gpu));
  nb::dict all;
  for (const opsel_property& each : context.properties()) all[each.name] = each.value;
  return all;
}

void configure(int strategy, std::size_t workspace_limit, std::uint32_t traits, int threads,
               std::optional<std::string> max_isa, std::optional<std::string> cache,
               std::optional<std::string> base_cache, std::optional<std::string> record) {
  session().configure(
      {threads, std::move(max_isa), std::move(cache), std::move(base_cache), std::move(record)},
      {static_cast<opsel_strategy>(strategy), workspace_limit, traits, nullptr, nullptr});
}

nb::tuple shape_of(const PackedArray& weights) {
  nb::list shape;
  for (int dim = 0; dim < weights.source.rank; ++dim) shape.append(weights.source.shape[dim]);
  return nb::tuple(shape);
}

void define_packed(nb::module_& module) {
  nb::class_<PackedArray>(module, "Packed", nb::is_final(),
                          "A copy of weights in the form that the kernels read. See `pack`.")
      .def_prop_ro("shape", shape_of, "The shape of the original.")
      .def_prop_ro(
          "dtype", [](const PackedArray& self) { return opsel_dtype_name(self.source.dtype); },
          "The type of the original, such as 'bf16'.")
      .def_prop_ro(
          "format", [](const PackedArray& self) { return self.packed.format(); },
          "The name of the layout. Only algorithms that read it can take these weights.")
      .def_prop_ro(
          "nbytes", [](const PackedArray& self) { return self.packed.bytes(); },
          "The memory that the copy takes.")
      .def("__repr__", [](nb::handle self) {
        return nb::str("<opsel.Packed {0.dtype} {0.shape} as {0.format}>").format(self);
      });
  module.def(
      "pack",
      [](nb::handle weights, nb::handle input_dtype, nb::handle algo) {
        return pack(weights, input_dtype, optional_text(algo, "algo"));
      },
      "weights"_a.none(), "input_dtype"_a.none(), "algo"_a.none());
}

void define(nb::module_& module) {
  import_numpy();
  // Daemon threads and caches may rightly hold packed weights at exit.
  nb::set_leak_warnings(false);
  PyObject* unavailable = PyErr_NewExceptionWithDoc(
      "opsel.UnavailableError", "No algorithm or device can do this under the settings.",
      PyExc_ValueError, nullptr);
  module.attr("UnavailableError") = nb::handle(unavailable);
  nb::register_exception_translator(translate, unavailable);

  module.attr("version") = opsel_version();
  for (const auto& [name, function] : {std::pair{"run", &run<false>}, {"run_lists", &run<true>}}) {
    module.def(name, function, "op"_a, "inputs"_a, "attributes"_a, "out"_a.none(), "dtype"_a.none(),
               "algo"_a.none());
  }
  define_packed(module);
  module.def("survey", survey, "text"_a, "gpu"_a.none());
  module.def("properties", properties, "gpu"_a.none());
  module.def("configure", configure, "strategy"_a, "workspace_limit"_a, "traits"_a, "threads"_a,
             "max_isa"_a.none(), "cache"_a.none(), "base_cache"_a.none(), "record"_a.none());
  module.def(
      "save_cache", [](nb::handle path) { session().save_cache(optional_text(path, "path")); },
      "path"_a.none());
  module.def("share_threads", [](const char* library, nb::handle count_threads) {
    session().share_threads(library, count_threads);
  });
}

}  // namespace
}  // namespace opsel::python

// NOLINTNEXTLINE(modernize-avoid-c-arrays, performance-unnecessary-value-param): nanobind's macro.
NB_MODULE(_native, module) { opsel::python::define(module); }
