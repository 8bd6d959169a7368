#include "feeds.h"

#include <nanobind/stl/filesystem.h>

#include "core/check.h"
#include "runtime/signature.h"

namespace dunnock::python {

namespace nb = nanobind;

nb::str to_text(std::string_view bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

nb::dict to_dict(const std::map<std::string, Tensor>& tensors) {
  nb::dict named;
  for (const auto& [name, tensor] : tensors) named[to_text(name)] = to_array(tensor);
  return named;
}

Model load_model(nb::handle source) {
  if (nb::isinstance<Model>(source)) return nb::cast<Model>(source);
  if (PyObject_CheckBuffer(source.ptr()) != 0) {
    const nb::bytes bytes(source);
    return Model::from_bytes({static_cast<const std::byte*>(bytes.data()), bytes.size()});
  }
  std::filesystem::path path;
  require(nb::try_cast(source, path), "the model must be a path or bytes, not {}", nb::inst_name(source).c_str());
  return Model::load(path);
}

Feed collect_feed(const std::vector<TensorInfo>& inputs, nb::handle feed) {
  Feed arguments = {std::vector<Tensor>(inputs.size()), std::vector<nb::object>(inputs.size())};
  const auto give = [&](size_t i, nb::handle value) {
    arguments.tensors[i] = borrow_tensor(value, inputs[i], arguments.keepers[i]);
  };
  if (nb::isinstance<nb::list>(feed) || nb::isinstance<nb::tuple>(feed)) {
    require(nb::len(feed) == inputs.size(), "the model takes {} input(s), but the list has {}", inputs.size(),
            nb::len(feed));
    for (size_t i = 0; i < inputs.size(); ++i) give(i, feed[i]);
    return arguments;
  }
  const bool is_dict = nb::isinstance<nb::dict>(feed);
  if (!is_dict && !nb::hasattr(feed, "keys"))
    fail("the inputs must be a dict by name or a list, not {}", nb::inst_name(feed).c_str());
  for (const auto [name, value] :
       is_dict ? nb::borrow<nb::dict>(feed) : nb::borrow<nb::dict>(nb::handle(&PyDict_Type)(feed))) {
    give(position_of_input(inputs, nb::str(name).c_str()), value);
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    require(arguments.keepers[i].is_valid(), "input '{}', {}, is missing", inputs[i].name, inputs[i]);
  return arguments;
}

Feed collect_targets(const std::vector<TensorInfo>& outputs, nb::handle targets) {
  const bool is_named = nb::hasattr(targets, "keys");
  require(nb::len(targets) == outputs.size(), "the model has {} output(s), but {} were bound", outputs.size(),
          nb::len(targets));
  Feed results = {{}, std::vector<nb::object>(outputs.size())};
  for (size_t i = 0; i < outputs.size(); ++i) {
    const nb::object array = is_named ? targets.attr("get")(to_text(outputs[i].name)) : nb::object(targets[i]);
    require(is_writable_array(array), "output '{}' needs a writable, contiguous array in the machine's byte order",
            outputs[i].name);
    results.tensors.push_back(borrow_tensor(array, outputs[i], results.keepers[i]));
  }
  return results;
}

}  // namespace dunnock::python
