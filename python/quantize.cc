// dunnock.quantize
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/check.h"
#include "core/progress.h"
#include "dunnock/quantize.h"
#include "feeds.h"

namespace dunnock::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;  // NOLINT(google-build-using-namespace)

QuantizeReport quantize_model(nb::handle source, const std::filesystem::path& output, nb::handle samples,
                              const std::string& mode, std::optional<double> max_error, std::optional<int> threads,
                              std::optional<bool> progress) {
  const Model model = load_model(source);
  require(!nb::isinstance<nb::dict>(samples), "the samples must be an iterable of dicts, and not one dict");
  const int64_t count = nb::len_hint(samples);
  const nb::object remaining = nb::steal(PyObject_GetIter(samples.ptr()));
  if (!remaining.is_valid()) throw nb::python_error();
  Feed current;
  const SampleSource next = [&]() -> std::optional<std::vector<Tensor>> {
    const nb::gil_scoped_acquire locked;
    const nb::object sample = nb::steal(PyIter_Next(remaining.ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    if (!sample.is_valid()) return std::nullopt;
    current = collect_feed(model.inputs(), sample);
    return current.tensors;
  };
  ProgressBar bar;
  const bool shows = progress.value_or(bar.is_terminal());
  const auto on_progress = [&](std::string_view stage, int64_t done, int64_t total) {
    if (shows) bar.show(stage, done, total > 0 ? total : count);
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  const nb::gil_scoped_release unlocked;
  return quantize(model, output, next, {mode, max_error, threads.value_or(0), on_progress});
}

}  // namespace

void bind_quantizer(nb::module_& module) {
  nb::class_<QuantizedNode>(module, "QuantizedNode")
      .def_prop_ro("name", [](const QuantizedNode& node) { return to_text(node.name); })
      .def_ro("op_type", &QuantizedNode::op_type)
      .def_ro("form", &QuantizedNode::form)
      .def_ro("damage", &QuantizedNode::damage)
      .def("__repr__", [](const QuantizedNode& node) {
        return to_text(text("QuantizedNode('{}', {}, damage {:.2g})", node.name, node.form, node.damage));
      });
  nb::class_<QuantizeReport>(module, "QuantizeReport")
      .def_ro("samples", &QuantizeReport::samples)
      .def_ro("bytes_before", &QuantizeReport::bytes_before)
      .def_ro("bytes_after", &QuantizeReport::bytes_after)
      .def_ro("seconds_before", &QuantizeReport::seconds_before)
      .def_ro("seconds_after", &QuantizeReport::seconds_after)
      .def_ro("max_error", &QuantizeReport::max_error)
      .def_ro("error", &QuantizeReport::error)
      .def_ro("error_of_all", &QuantizeReport::error_of_all)
      .def_ro("nodes", &QuantizeReport::nodes)
      .def("__repr__", [](const QuantizeReport& r) {
        return text("QuantizeReport({} to {} bytes, {:.3g} to {:.3g} ms, error {:.2g})", r.bytes_before, r.bytes_after,
                    r.seconds_before * 1e3, r.seconds_after * 1e3, r.error);
      });
  module.def("quantize", quantize_model, "model"_a, "output"_a, "samples"_a, nb::kw_only(), "mode"_a = "int8",
             "max_error"_a = nb::none(), "threads"_a = nb::none(), "progress"_a = nb::none(),
             "Quantises a float model on an iterable of sample inputs, and writes it as ONNX.");
}

}  // namespace dunnock::python
