// The native part of the Python package. dunnock/_native.pyi declares its types.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/check.h"
#include "dunnock/dunnock.hpp"
#include "feeds.h"
#include "unlocked.h"

namespace dunnock::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;  // NOLINT(google-build-using-namespace)

class PythonSession {
 public:
  PythonSession(Session session, std::vector<TensorInfo> declared)
      : session(std::move(session)), state_(std::move(declared)) {
    for (const TensorInfo& output : this->session.outputs()) output_names_.push_back(to_text(output.name));
  }

  nb::dict run(nb::handle feed) const {
    const Feed arguments = collect_feed(session.inputs(), feed);
    const std::vector<Tensor> results = unlocked([&] { return session.run(arguments.tensors); });
    nb::dict named;
    for (size_t i = 0; i < results.size(); ++i) named[output_names_[i]] = to_array(results[i]);
    return named;
  }

  void run_into(nb::handle feed, nb::handle targets) const {
    const Feed arguments = collect_feed(session.inputs(), feed);
    const Feed results = collect_targets(session.outputs(), targets);
    const UnlockedScope scope;
    session.run(arguments.tensors, results.tensors);
  }

  std::vector<KernelRecord> profile(nb::handle feed, int repeats) const {
    const Feed arguments = collect_feed(session.inputs(), feed);
    const UnlockedScope scope;
    return session.profile(arguments.tensors, repeats);
  }

  MemoryReport memory(nb::handle feed) const {
    std::vector<TensorType> types;
    for (const Tensor& tensor : collect_feed(session.inputs(), feed).tensors) types.push_back(tensor.type());
    const UnlockedScope scope;
    return session.inspect(types).memory;
  }

  void set_state(const std::string& input, nb::handle value) {
    nb::object keeper;
    const auto declared = std::ranges::find(state_, input, &TensorInfo::name);
    const Tensor tensor = borrow_tensor(value, declared != state_.end() ? *declared : TensorInfo{input}, keeper);
    unlocked([&] { session.set_state(input, tensor); });
  }

  Session session;

 private:
  std::vector<TensorInfo> state_;  // All of the model's inputs, if any are fed back.
  std::vector<nb::str> output_names_;
};

nb::object shape_object(const TensorInfo& info) {
  nb::list sizes;
  for (const int64_t size : info.shape) sizes.append(size < 0 ? nb::none() : nb::cast(size));
  return info.has_shape ? nb::object(nb::tuple(sizes)) : nb::none();
}

void bind_errors(nb::module_& module) {
  static const nb::handle base =
      PyErr_NewExceptionWithDoc("dunnock.Error", "Base of all that Dunnock raises.", nullptr, nullptr);
  static const nb::handle lacking =
      PyErr_NewExceptionWithDoc("dunnock.Unsupported", "Valid, but beyond Dunnock.", base.ptr(), nullptr);
  static const nb::handle stopped =
      PyErr_NewExceptionWithDoc("dunnock.Cancelled", "The run was cancelled.", base.ptr(), nullptr);
  module.attr("Cancelled") = stopped;
  module.attr("Error") = base;
  module.attr("Unsupported") = lacking;
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Cancelled& error) {
      PyErr_SetString(stopped.ptr(), error.what());
    } catch (const Error& error) {
      PyErr_SetObject((dynamic_cast<const Unsupported*>(&error) != nullptr ? lacking : base).ptr(),
                      to_text(error.what()).ptr());
    }
  });
}

void bind_reports(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo")
      .def_prop_ro("name", [](const TensorInfo& info) { return to_text(info.name); })
      .def_prop_ro("dtype", [](const TensorInfo& info) { return dtype_object(info.dtype); })
      .def_prop_ro("shape", shape_object)
      .def_prop_ro("dimension_names",
                   [](const TensorInfo& info) {
                     nb::list names;
                     for (size_t i = 0; i < static_cast<size_t>(info.shape.size()); ++i)
                       names.append(to_text(i < info.dimension_names.size() ? info.dimension_names[i] : ""));
                     return names;
                   })
      .def_prop_ro(
          "scale",
          [](const TensorInfo& info) { return info.quantization ? nb::cast(info.quantization->scale) : nb::none(); })
      .def_prop_ro("zero_point",
                   [](const TensorInfo& info) {
                     return info.quantization ? nb::cast(info.quantization->zero_point) : nb::none();
                   })
      .def("__repr__", [](const TensorInfo& info) { return to_text(text("TensorInfo('{}', {})", info.name, info)); });
  nb::class_<KernelRecord>(module, "KernelRecord")
      .def_ro("kernel", &KernelRecord::kernel)
      .def_ro("backend", &KernelRecord::backend)
      .def_ro("nodes", &KernelRecord::nodes)
      .def_ro("result", &KernelRecord::result)
      .def_ro("fallback_reason", &KernelRecord::fallback_reason)
      .def_ro("step", &KernelRecord::step)
      .def_ro("flops", &KernelRecord::flops)
      .def_ro("seconds", &KernelRecord::seconds)
      .def_ro("bytes", &KernelRecord::bytes)
      .def_ro("live_bytes", &KernelRecord::live_bytes)
      .def("__repr__", [](const KernelRecord& r) {
        return text("KernelRecord({} on {}, {:.1f} us)", r.kernel, r.backend, r.seconds * 1e6);
      });
  nb::class_<MemoryReport>(module, "MemoryReport")
      .def_ro("total", &MemoryReport::total)
      .def_ro("weights", &MemoryReport::weights)
      .def_ro("state", &MemoryReport::state)
      .def_ro("arena", &MemoryReport::arena)
      .def_ro("scratch", &MemoryReport::scratch)
      .def_ro("window", &MemoryReport::window)
      .def_ro("data", &MemoryReport::data)
      .def_ro("loading", &MemoryReport::loading)
      .def_ro("program", &MemoryReport::program)
      .def_ro("peak_live", &MemoryReport::peak_live)
      .def_ro("enlarged_weights", &MemoryReport::enlarged_weights)
      .def_ro("tables", &MemoryReport::tables)
      .def_ro("device", &MemoryReport::device)
      .def_ro("micro_batches", &MemoryReport::micro_batches)
      .def_ro("recomputed_steps", &MemoryReport::recomputed_steps)
      .def_ro("streamed", &MemoryReport::streamed)
      .def_ro("swapped", &MemoryReport::swapped)
      .def("__repr__",
           [](const MemoryReport& m) { return text("MemoryReport(total={}, arena={})", m.total, m.arena); });
  nb::class_<Device>(module, "Device")
      .def_ro("backend", &Device::backend)
      .def_ro("description", &Device::description)
      .def_ro("instruction_sets", &Device::instruction_sets)
      .def_ro("is_available", &Device::is_available);
  nb::class_<OperatorInfo>(module, "OperatorInfo")
      .def_ro("format", &OperatorInfo::format)
      .def_ro("name", &OperatorInfo::name)
      .def_ro("attributes", &OperatorInfo::attributes);
  module.def("supported_operators", supported_operators);
  module.def("devices", devices);
  module.def("load_plugin", load_plugin, "path"_a, "Adds the backends and operators of a shared library.");
  module.def("measure_peak_flops", measure_peak_flops);
  module.def("measure_memory_bandwidth", measure_memory_bandwidth);
}

using OptionalPath = std::optional<std::filesystem::path>;
using Links = std::map<std::string, std::string>;
using OptionalNames = std::optional<std::vector<std::string>>;

void open_session(PythonSession* self, nb::handle model, std::optional<int> threads, const OptionalNames& backends,
                  bool strict, const std::string& precision, std::optional<int64_t> memory_budget,
                  const OptionalPath& cache_dir, const OptionalNames& outputs, const std::optional<Links>& state,
                  const std::optional<std::string>& signature, bool optimize, const OptionalPath& adapter,
                  const OptionalPath& swap_dir, const std::optional<nb::dict>& placements,
                  const std::optional<BackendOptions>& backend_options, const OptionalNames& skipped_passes) {
  const SessionOptions options = {threads.value_or(0),
                                  backends.value_or(SessionOptions().backends),
                                  strict,
                                  precision,
                                  outputs.value_or(std::vector<std::string>()),
                                  state.value_or(Links()),
                                  signature.value_or(""),
                                  optimize,
                                  adapter.value_or(""),
                                  memory_budget,
                                  false,
                                  cache_dir.value_or(""),
                                  swap_dir.value_or(""),
                                  placements ? nb::cast<Placements>(placements->items()) : Placements(),
                                  backend_options.value_or(BackendOptions()),
                                  skipped_passes.value_or(std::vector<std::string>())};
  const Model loaded = load_model(model);
  Session session = unlocked([&] { return Session(loaded, options); });
  for (const std::string& line : session.unavailable_backends()) {
    if (PyErr_WarnEx(PyExc_RuntimeWarning, line.c_str(), 1) != 0) throw nb::python_error();
  }
  new (self)
      PythonSession(std::move(session), options.state.empty() ? std::vector<TensorInfo>()
                                                              : loaded.with_signature(options.signature).inputs());
}

void bind_session(nb::module_& module) {
  nb::class_<PythonSession>(module, "Session", "Runs an ONNX or TFLite model, given as a path or as bytes.")
      .def("__init__", open_session, "model"_a, "threads"_a = nb::none(), "backends"_a = nb::none(), "strict"_a = false,
           "precision"_a = "fp32", "memory_budget"_a = nb::none(), "cache_dir"_a = nb::none(), "outputs"_a = nb::none(),
           "state"_a = nb::none(), "signature"_a = nb::none(), "optimize"_a = true, "adapter"_a = nb::none(),
           "swap_dir"_a = nb::none(), "placements"_a = nb::none(), "backend_options"_a = nb::none(),
           "skipped_passes"_a = nb::none())
      .def(
          "set_adapter",
          [](PythonSession& self, const std::optional<std::filesystem::path>& path) {
            self.session.set_adapter(path.value_or(""));
          },
          "path"_a.none(), Unlocked(), "Swaps the adapter, or with None, drops it.")
      .def_prop_ro("inputs", [](const PythonSession& self) { return self.session.inputs(); })
      .def_prop_ro("outputs", [](const PythonSession& self) { return self.session.outputs(); })
      .def_prop_ro("threads", [](const PythonSession& self) { return self.session.threads(); })
      .def("run", &PythonSession::run, "inputs"_a,
           "Takes a dict by name or a list in order. Returns new arrays by name.")
      .def("run_into", &PythonSession::run_into, "inputs"_a, "outputs"_a,
           "Writes the results into the caller's arrays.")
      .def_prop_ro("plans_made", [](const PythonSession& self) { return self.session.plans_made(); })
      .def(
          "cancel", [](const PythonSession& self) { self.session.cancel(); }, "Stops the runs that are under way.")
      .def(
          "reset", [](PythonSession& self) { self.session.reset(); }, Unlocked(),
          "Clears recurrent and streaming state.")
      .def(
          "state",
          [](const PythonSession& self, std::string_view input) {
            return to_array(unlocked([&] { return self.session.state(input); }));
          },
          "input"_a)
      .def("set_state", &PythonSession::set_state, "input"_a, "value"_a)
      .def("memory", &PythonSession::memory, "inputs"_a, "Predicts the memory of a run on inputs of these types.")
      .def("profile", &PythonSession::profile, "inputs"_a, "repeats"_a = 20, "Returns the median time of each kernel.");
}

}  // namespace
}  // namespace dunnock::python

NB_MODULE(_native, module) {  // NOLINT
  dunnock::python::import_numpy();
  dunnock::python::watch_forks();
  module.attr("__version__") = DUNNOCK_VERSION;
  dunnock::python::bind_errors(module);
  dunnock::python::bind_reports(module);
  dunnock::python::bind_session(module);
  dunnock::python::bind_quantizer(module);
  dunnock::python::bind_trainer(module);
  dunnock::python::bind_generator(module);
}
