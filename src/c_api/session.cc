#include "dunnock/session.h"

#include "c_api/boundary.h"
#include "runtime/backend_settings.h"

using namespace dunnock;         // NOLINT(google-build-using-namespace)
using namespace dunnock::c_api;  // NOLINT(google-build-using-namespace)

struct dnk_session {  // NOLINT(readability-identifier-naming)
  Session own;
};

namespace {

SessionOptions session_options_of(const dnk_options* given) {
  const Settings keys = settings_of(given,
                                    "threads backends strict place backend_options precision outputs state signature "
                                    "optimize adapter memory_budget cache_dir swap_dir skipped_passes");
  SessionOptions options = {.threads = read_threads(keys),
                            .precision = keys.word("precision", "fp32"),
                            .outputs = keys.words("outputs"),
                            .signature = keys.word("signature", ""),
                            .optimize = keys.flag("optimize", true),
                            .adapter = keys.word("adapter", ""),
                            .memory_budget = keys.bytes("memory_budget"),
                            .cache_dir = keys.word("cache_dir", ""),
                            .swap_dir = keys.word("swap_dir", ""),
                            .skipped_passes = keys.words("skipped_passes")};
  for (const std::string& input : keys.table("state").keys()) options.state[input] = keys.table("state").word(input);
  read_backend_choice(keys, options);
  return options;
}

// They keep their capacity from call to call.
thread_local std::vector<Tensor> borrowed_inputs;
thread_local std::vector<Tensor> borrowed_outputs;

}  // namespace

dnk_status dnk_session_open(const char* path, const dnk_options* options, dnk_session** session) {
  return give(session, [&] { return Session(given(path, "path"), session_options_of(options)); });
}

dnk_status dnk_session_open_bytes(const void* bytes, size_t size, const dnk_options* options, dnk_session** session) {
  return give(session, [&] {
    return Session(Model::from_bytes({static_cast<const std::byte*>(given(bytes, "bytes")), size}),
                   session_options_of(options));
  });
}

size_t dnk_session_input_count(const dnk_session* session) {
  return session != nullptr ? session->own.inputs().size() : 0;
}

dnk_status dnk_session_input(const dnk_session* session, size_t index, dnk_tensor_info* info) {
  return describe(session != nullptr ? &session->own.inputs() : nullptr, index, info);
}

size_t dnk_session_output_count(const dnk_session* session) {
  return session != nullptr ? session->own.outputs().size() : 0;
}

dnk_status dnk_session_output(const dnk_session* session, size_t index, dnk_tensor_info* info) {
  return describe(session != nullptr ? &session->own.outputs() : nullptr, index, info);
}

dnk_status dnk_session_run(dnk_session* session, const dnk_tensor* inputs, size_t input_count, dnk_tensors** outputs) {
  return give(outputs, [&] {
    borrow(inputs, input_count, borrowed_inputs);
    return OwnedTensors(given(session, "session")->own.run(borrowed_inputs));
  });
}

dnk_status dnk_session_run_into(dnk_session* session, const dnk_tensor* inputs, size_t input_count,
                                const dnk_tensor* outputs, size_t output_count) {
  return guarded([&] {
    borrow(inputs, input_count, borrowed_inputs);
    borrow(outputs, output_count, borrowed_outputs);
    given(session, "session")->own.run(borrowed_inputs, borrowed_outputs);
  });
}

dnk_status dnk_session_cancel(dnk_session* session) {
  return guarded([&] { given(session, "session")->own.cancel(); });
}

dnk_status dnk_session_reset(dnk_session* session) {
  return guarded([&] { given(session, "session")->own.reset(); });
}

dnk_status dnk_session_set_state(dnk_session* session, const char* input, const dnk_tensor* value) {
  return guarded([&] {
    borrow(value, 1, borrowed_inputs);
    given(session, "session")->own.set_state(given(input, "input"), borrowed_inputs[0]);
  });
}

dnk_status dnk_session_set_adapter(dnk_session* session, const char* path) {
  return guarded([&] { given(session, "session")->own.set_adapter(given(path, "path")); });
}

void dnk_session_free(dnk_session* session) {
  delete session;
}
