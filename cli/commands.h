// The sub-commands, and the arguments that they are given.
#pragma once

#include "dunnock/dunnock.hpp"
#include "media/image.h"

namespace dunnock::cli {

struct GenerationArguments {
  std::optional<std::string> prompt;
  std::string prompt_file;
  std::optional<std::string> system;
  bool is_chat = false;
  Sampling sampling;
  std::vector<std::string> stops;
  int64_t context = 0;
  std::string quantize;
  int64_t positions = 1;  // These two are for a profile.
  int64_t past = 0;
};

struct Arguments {
  std::string model;
  SessionOptions session;
  std::vector<std::string> inputs;  // [NAME=]FILE
  std::vector<std::string> shapes;  // [NAME=]1x3x224x224
  std::vector<std::string> plugins;
  media::ImageOptions image;
  std::string output_folder;
  std::string output_file;
  std::string data;
  std::string recipe;
  QuantizeOptions quantization;
  GenerationArguments generation;
  std::string labels;
  std::string dot;
  std::string trace;
  std::string html;
  std::string against = "ref";
  std::string expected;
  std::optional<double> tolerance;
  int top = 5;
  int runs = 0;  // 0: as many as fit `seconds`.
  double seconds = 1;
  bool json = false;
  bool graph = false;
  bool weights = false;
  bool resume = false;
  bool restart = false;
};

// A mistake in the command itself, as opposed to a job that failed.
class UsageError : public Error {
 public:
  using Error::Error;
};

// Says on standard error which backends had to be passed over.
Session open_session(const Arguments& arguments);
GeneratorOptions generator_options(const Arguments& arguments);

void run(const Arguments& arguments);
void inspect(const Arguments& arguments);
void bench(const Arguments& arguments);
void profile(const Arguments& arguments);
void compare(const Arguments& arguments);
void quantize_model(const Arguments& arguments);
void train(const Arguments& arguments);
void generate(const Arguments& arguments);
void inspect_recipe(const Arguments& arguments);
void list_devices(const Arguments& arguments);

}  // namespace dunnock::cli
