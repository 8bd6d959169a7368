// Times one job through the C++ or the C interface, for interfaces.py.
// Usage: dunnock_interfaces cpp|c run|start|train|generate MODEL [ARRAY.npy ...]
#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>

#include "dunnock/dunnock.h"
#include "dunnock/dunnock.hpp"

namespace {

using Arrays = std::vector<dunnock::Tensor>;
using Call = std::function<void()>;
// Opens a model, and gives the call to time. For training, the last array holds the labels.
using Opener = Call (*)(const char* model, const Arrays& arrays);

// "1, 2, 3," to SmolLM2, which then goes on counting.
constexpr int64_t kPrompt[] = {33, 28, 216, 34, 28, 216, 35, 28};

template <class Work>
double seconds_for(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median_seconds(const Call& call) {
  std::vector<double> times;
  for (double total = 0; total < 0.3 || times.size() < 3;) total += times.emplace_back(seconds_for(call));
  std::ranges::sort(times);
  return times[times.size() / 2];
}

Call cpp_run(const char* model, const Arrays& arrays) {
  const auto session = std::make_shared<dunnock::Session>(model, dunnock::SessionOptions{.threads = 1});
  return [session, &arrays] { session->run(arrays); };
}

Call cpp_train(const char* model, const Arrays& arrays) {
  const auto trainer = std::make_shared<dunnock::Trainer>(model, dunnock::TrainerOptions{.threads = 1});
  return [trainer, batch = dunnock::Batch{{arrays[0]}, {arrays[1]}}] { trainer->step(batch); };
}

Call cpp_generate(const char* model, const Arrays& /*arrays*/) {
  const dunnock::Decoder decoder(model, {.threads = 1});
  const auto stream = std::make_shared<dunnock::TokenStream>(decoder.stream_ids(kPrompt));
  return [stream] { stream->next(); };
}

void check(dnk_status status) {
  if (status != DNK_OK) throw std::runtime_error(dnk_last_error());
}

// The handles of the C interface live until the program ends.
template <class Handle>
Handle* opened(dnk_status (*open)(const char*, const dnk_options*, Handle**), const char* model) {
  dnk_options* options = nullptr;
  Handle* handle = nullptr;
  check(dnk_options_new(&options));
  check(dnk_options_set_int(options, "threads", 1));
  check(open(model, options, &handle));
  dnk_options_free(options);
  return handle;
}

std::vector<dnk_tensor> for_c(const Arrays& arrays) {
  using dunnock::DType;
  const std::map<DType, dnk_dtype> types = {{DType::f32, DNK_FLOAT32},
                                            {DType::i8, DNK_INT8},
                                            {DType::u8, DNK_UINT8},
                                            {DType::i32, DNK_INT32},
                                            {DType::i64, DNK_INT64}};
  std::vector<dnk_tensor> tensors;
  for (const dunnock::Tensor& array : arrays) {
    tensors.push_back({{types.at(array.dtype()), array.shape().size()}, array.data()});
    std::ranges::copy(array.shape(), tensors.back().type.shape);
  }
  return tensors;
}

Call c_run(const char* model, const Arrays& arrays) {
  return [session = opened(dnk_session_open, model), inputs = for_c(arrays)] {
    dnk_tensors* outputs = nullptr;
    check(dnk_session_run(session, inputs.data(), inputs.size(), &outputs));
    dnk_tensors_free(outputs);
  };
}

Call c_train(const char* model, const Arrays& arrays) {
  return [trainer = opened(dnk_trainer_open, model), batch = for_c(arrays)] {
    double loss = 0;
    check(dnk_trainer_step(trainer, batch.data(), 1, &batch[1], 1, &loss));
  };
}

Call c_generate(const char* model, const Arrays& /*arrays*/) {
  dnk_token_stream* stream = nullptr;
  check(dnk_decoder_start(opened(dnk_decoder_open, model), kPrompt, std::size(kPrompt), nullptr, &stream));
  return [stream] {
    int64_t id = 0;
    check(dnk_token_stream_next(stream, &id));
  };
}

}  // namespace

int main(int count, char** words) try {
  if (count < 4) throw std::runtime_error("give an interface, a job and a model");
  const std::map<std::string, Opener> openers = {
      {"cpp run", cpp_run}, {"cpp start", cpp_run}, {"cpp train", cpp_train}, {"cpp generate", cpp_generate},
      {"c run", c_run},     {"c start", c_run},     {"c train", c_train},     {"c generate", c_generate}};
  const std::string job = words[2];
  const Opener open = openers.at(words[1] + (' ' + job));
  Arrays arrays;
  for (int i = 4; i < count; ++i) arrays.push_back(dunnock::load_npy(words[i]));
  Call call;
  const double start = seconds_for([&] { (call = open(words[3], arrays))(); });
  std::cout << (job == "start" ? start : median_seconds(call)) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
