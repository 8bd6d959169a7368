// Times a call of one model through the C++ and the C interface, for interfaces.py.
// Usage: dunnock_interfaces MODEL INPUT.npy ...
#include <algorithm>
#include <chrono>
#include <iostream>

#include "dunnock/dunnock.h"
#include "dunnock/dunnock.hpp"

namespace {

template <class Work>
double median_seconds(Work work) {
  std::vector<double> times;
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(300);
  while (std::chrono::steady_clock::now() < end || times.size() < 3) {
    const auto start = std::chrono::steady_clock::now();
    work();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void check(dnk_status status) {
  if (status != DNK_OK) throw std::runtime_error(dnk_last_error());
}

double through_c(const char* model, const std::vector<dunnock::Tensor>& tensors) {
  dnk_options* options = nullptr;
  dnk_session* session = nullptr;
  check(dnk_options_new(&options));
  check(dnk_options_set_int(options, "threads", 1));
  check(dnk_session_open(model, options, &session));
  std::vector<dnk_tensor> inputs;
  for (const dunnock::Tensor& tensor : tensors) {
    dnk_tensor_info declared;
    check(dnk_session_input(session, inputs.size(), &declared));
    inputs.push_back({{declared.type.dtype, tensor.shape().size()}, tensor.data()});
    std::ranges::copy(tensor.shape(), inputs.back().type.shape);
  }
  const double seconds = median_seconds([&] {
    dnk_tensors* outputs = nullptr;
    check(dnk_session_run(session, inputs.data(), inputs.size(), &outputs));
    dnk_tensors_free(outputs);
  });
  dnk_session_free(session);
  dnk_options_free(options);
  return seconds;
}

}  // namespace

int main(int count, char** words) try {
  std::vector<dunnock::Tensor> inputs;
  for (int i = 2; i < count; ++i) inputs.push_back(dunnock::load_npy(words[i]));
  const dunnock::Session session(words[1], {.threads = 1});
  std::cout << median_seconds([&] { session.run(inputs); }) << ' ' << through_c(words[1], inputs) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
