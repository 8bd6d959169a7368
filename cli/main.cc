// The `dunnock` command. Exit status: 0 done, 1 the job failed, 2 wrong usage.
#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "commands.h"
#include "core/settings.h"
#include "core/text.h"
#include "output.h"

namespace dunnock::cli {
namespace {

using Handler = void (*)(const Arguments&);

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "dunnock " DUNNOCK_VERSION);
    app_.require_subcommand(1);

    CLI::App* command = add_model_command("run", "Run a model on input files", run);
    add_input_options(*command);
    command->add_option("-o,--out-dir", arguments_.output_folder, "Write one .npy file for each output")
        ->type_name("DIR");
    command->add_option("--labels", arguments_.labels, "Class names, one a line")->type_name("FILE");
    command->add_option("--top", arguments_.top, "How many classes to show")
        ->check(CLI::Range(1, 1000000))
        ->capture_default_str();

    command = add_model_command("inspect", "Show inputs, outputs, placement, memory and blockers, or a recipe's memory",
                                inspect);
    command->add_option("--dot", arguments_.dot, "Write the planned graph for Graphviz")->type_name("FILE");
    command->add_flag("--graph", arguments_.graph, "Print the planned graph");

    command->add_flag("--weights", arguments_.weights, "List the weights, as a recipe's globs see them");
    add_timing_options(*add_model_command("bench", "Time loading and running", bench));
    add_profile_options(
        *add_model_command("profile", "Time each kernel of a model, or of a recipe's training step", profile));
    add_compare_options(
        *add_model_command("compare", "Check the results, and find the first node that diverges", compare));
    add_quantize_options(*add_command("quantize", "Make a float model an integer one, as ONNX", quantize_model));
    add_train_options(*add_command("train", "Train or tune a model as a recipe says", train));
    add_generate_options(*add_command("generate", "Continue or answer a prompt with a language model", generate));
    add_command("devices", "List the backends, and measure the CPU's limits", list_devices);
  }

  int execute(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    for (const std::string& path : arguments_.plugins) load_plugin(path);
    handler_(arguments_);
    if (!std::cout.flush()) throw Error("cannot write to standard output");
    return 0;
  }

 private:
  CLI::App* add_command(const char* name, const char* description, Handler handler) {
    CLI::App* command = app_.add_subcommand(name, description);
    command->callback([this, handler] { handler_ = handler; });
    command->add_option("--plugin", arguments_.plugins, "Load a library of backends or operators")
        ->type_name("FILE")
        ->allow_extra_args(false);
    command->add_flag("--json", arguments_.json, "Print the results as JSON");
    return command;
  }

  void add_model_options(CLI::App& command, int& threads) {
    command.add_option("model", arguments_.model, "An ONNX or TFLite file")->required()->type_name("FILE");
    add_threads_option(command, threads);
    command.add_option("--shape", arguments_.shapes, "The shape of an input with open dimensions")
        ->type_name("[NAME=]1x3x224x224")
        ->allow_extra_args(false);
    command.add_option("--signature", arguments_.session.signature, "The entry point of a TFLite file")
        ->type_name("KEY");
  }

  void add_quantize_options(CLI::App& command) {
    QuantizeOptions& options = arguments_.quantization;
    add_model_options(command, options.threads);
    command.add_option("--data", arguments_.data, "Sample inputs: a folder, or a .npy file that stacks them")
        ->required()
        ->type_name("PATH");
    command.add_option("-o,--out", arguments_.output_file, "The ONNX file to write")->required()->type_name("FILE");
    command.add_option("--mode", options.mode, "The last two narrow only the weights")
        ->check(CLI::IsMember({"int8", "weights8", "weights4"}))
        ->capture_default_str();
    command
        .add_option_function<double>(
            "--max-error", [&options](double bound) { options.max_error = bound; },
            "The relative error to stay within (default: 0.05, and 0.15 for weights4)")
        ->check(CLI::NonNegativeNumber);
    add_image_options(command);
  }

  void add_train_options(CLI::App& command) {
    command.add_option("recipe", arguments_.recipe, "A TOML file")->required()->type_name("FILE");
    command.add_option("--threads", arguments_.session.threads, "In place of the recipe's")->check(CLI::Range(1, 256));
    add_budget_options(command);
    CLI::Option* resume = command.add_flag("--resume", arguments_.resume, "Go on from the checkpoint, if there is one");
    command.add_flag("--restart", arguments_.restart, "Start afresh, and replace the checkpoint")->excludes(resume);
  }

  void add_profile_options(CLI::App& command) {
    add_timing_options(command);
    command.add_option("--trace", arguments_.trace, "Write a trace for Perfetto or Chrome")->type_name("FILE");
    command.add_option("--html", arguments_.html, "Write a page with plots")->type_name("FILE");
    GenerationArguments& given = arguments_.generation;
    command.add_option("--positions", given.positions, "For a language model: the tokens of one chunk")
        ->check(CLI::Range(1, 256));
    command.add_option("--past", given.past, "And those before it")->check(CLI::NonNegativeNumber);
  }

  void add_compare_options(CLI::App& command) {
    add_input_options(command);
    CLI::Option* against = command.add_option("--against", arguments_.against, "It runs the graph with no rewrite")
                               ->type_name("BACKEND")
                               ->capture_default_str();
    command.add_option("--expected", arguments_.expected, "Recorded tensors: NAME.npy, or ONNX's test data")
        ->type_name("DIR")
        ->excludes(against);
    command
        .add_option("--tolerance", arguments_.tolerance,
                    "As a share of a tensor's largest magnitude (default: 0.001, and 0.05 in 16 bits)")
        ->check(CLI::NonNegativeNumber);
  }

  void add_generate_options(CLI::App& command) {
    GenerationArguments& given = arguments_.generation;
    Sampling& sampling = given.sampling;
    command.add_option("model", arguments_.model, "A GGUF file, or a Hugging Face folder")
        ->required()
        ->type_name("PATH");
    CLI::Option* prompt = command.add_option("-p,--prompt", given.prompt, "The text to continue");
    command.add_option("--prompt-file", given.prompt_file, "The same from a file, or with -, from standard input")
        ->type_name("FILE")
        ->excludes(prompt);
    command.add_flag("--chat", given.is_chat,
                     "Answer in the model's chat format. With no prompt, each line of input is a turn");
    command.add_option("--system", given.system, "The chat's system message");
    command.add_option("-n,--max-tokens", sampling.max_tokens)->check(CLI::NonNegativeNumber)->capture_default_str();
    command.add_option("--temperature", sampling.temperature, "0 takes the likeliest token")
        ->check(CLI::NonNegativeNumber)
        ->capture_default_str();
    command.add_option("--top-k", sampling.top_k, "Draw from so many tokens")->check(CLI::NonNegativeNumber);
    command.add_option("--top-p", sampling.top_p, "Draw from those that make up this probability")
        ->check(CLI::Range(0.0, 1.0));
    command.add_option("--repetition-penalty", sampling.repetition_penalty)
        ->check(CLI::PositiveNumber)
        ->capture_default_str();
    command.add_option("--seed", sampling.seed, "Default: a new one");
    command.add_option("--stop", given.stops, "End in front of this text")->allow_extra_args(false);
    command.add_option("--context", given.context, "The most tokens of prompt and answer")->check(CLI::PositiveNumber);
    command.add_option("--quantize", given.quantize, "Narrow float weights as they are loaded")
        ->check(CLI::IsMember({"q8_0", "q4_0"}));
    add_threads_option(command, arguments_.session.threads);
    add_backend_choice(command);
    add_loading_options(command);
  }

  static void add_threads_option(CLI::App& command, int& threads) {
    command.add_option("--threads", threads, "Default: all that this process may use")->check(CLI::Range(1, 256));
  }

  void add_loading_options(CLI::App& command) {
    SessionOptions& session = arguments_.session;
    command.add_option("--adapter", session.adapter, "Weights that were trained on this model")->type_name("FILE");
    add_budget_options(command);
    command.add_option("--cache", session.cache_dir, "Keep packed weights and plans there, for the next start")
        ->type_name("DIR");
  }

  CLI::App* add_model_command(const char* name, const char* description, Handler handler) {
    CLI::App* command = add_command(name, description, handler);
    SessionOptions& session = arguments_.session;
    add_model_options(*command, session.threads);
    add_backend_options(*command);
    command->add_option("--precision", session.precision, "Of the weights of float layers")
        ->check(CLI::IsMember({"fp32", "bf16", "fp16"}))
        ->capture_default_str();
    command->add_option("--output", session.outputs, "Compute these tensors in place of the model's outputs")
        ->type_name("TENSOR")
        ->allow_extra_args(false);
    command->add_option("--skip-pass", session.skipped_passes, "Leave out a rewrite of the graph")
        ->check(CLI::IsMember(pass_names()).description(""))
        ->type_name("NAME")
        ->allow_extra_args(false);
    add_loading_options(*command);
    return command;
  }

  void add_backend_choice(CLI::App& command) {
    SessionOptions& session = arguments_.session;
    command.add_option("--backends", session.backends, "In order of preference (default: cpu)")
        ->delimiter(',')
        ->allow_extra_args(false);
    command.add_flag("--strict", session.strict, "Do not fall back past the first backend");
  }

  void add_backend_options(CLI::App& command) {
    SessionOptions& session = arguments_.session;
    add_backend_choice(command);
    // A node's name may have an equals sign, and so may an option's value.
    const auto add_pairs = [&](const char* name, const char* form, const char* help, bool cuts_last, auto& pairs) {
      const auto store = [=, &pairs](const std::vector<std::string>& words) {
        for (const std::string& word : words) {
          const size_t cut = cuts_last ? word.rfind('=') : word.find('=');
          if (cut == std::string::npos) throw CLI::ValidationError(name, text("'{}' is not {}", word, form));
          pairs.insert(pairs.end(), {word.substr(0, cut), word.substr(cut + 1)});
        }
      };
      command.add_option_function<std::vector<std::string>>(name, store, help)
          ->type_name(form)
          ->allow_extra_args(false);
    };
    add_pairs("--place", "GLOB=BACKEND", "Put the nodes of these names on a backend", true, session.placements);
    add_pairs("--backend-option", "BACKEND.KEY=VALUE", "Such as opencl.device=1", false, session.backend_options);
  }

  void add_budget_options(CLI::App& command) {
    SessionOptions& session = arguments_.session;
    session.budget_covers_inputs = true;
    const auto store = [&session](const std::string& size) {
      try {
        session.memory_budget = parse_bytes(size);
      } catch (const Error& error) {
        throw CLI::ValidationError("--memory-budget", error.what());
      }
    };
    command.add_option_function<std::string>("--memory-budget", store, "The most resident memory that the job may add")
        ->type_name("64MiB");
    command.add_option("--swap-dir", session.swap_dir, "Where it swaps, if it has to")->type_name("DIR");
  }

  template <class Enum>
  static void add_choice(CLI::App& command, const char* name, Enum& value, const std::vector<std::string>& choices,
                         const char* help) {
    const auto store = [&value, choices](const std::string& word) {
      value = static_cast<Enum>(std::ranges::find(choices, word) - choices.begin());
    };
    command.add_option_function<std::string>(name, store, help)->check(CLI::IsMember(choices))->default_str(choices[0]);
  }

  void add_input_options(CLI::App& command) {
    command.add_option("-i,--input", arguments_.inputs, "A .npy, ONNX .pb, PNG, JPEG or WAV file")
        ->type_name("[NAME=]FILE")
        ->allow_extra_args(false);
    add_image_options(command);
  }

  void add_image_options(CLI::App& command) {
    media::ImageOptions& image = arguments_.image;
    add_choice(command, "--resize", image.fit, {"stretch", "crop", "none"}, "How a picture is fitted to the input");
    add_choice(command, "--layout", image.layout, {"auto", "nchw", "nhwc"}, "Where the input has its channels");
    command.add_flag("--bgr", image.bgr, "Put blue first");
    command.add_option("--mean", image.mean, "Subtracted from pixels (0 to 255): one number or three")
        ->delimiter(',')
        ->allow_extra_args(false);
    command.add_option("--scale", image.scale, "Multiplies them after that (default: 1/255 for floats)")
        ->delimiter(',')
        ->allow_extra_args(false);
  }

  void add_timing_options(CLI::App& command) {
    add_input_options(command);
    command.add_option("--runs", arguments_.runs, "The number of timed runs")->check(CLI::Range(1, 10000000));
    command.add_option("--seconds", arguments_.seconds, "Without --runs: how long to run")
        ->check(CLI::Range(0.001, 3600.0))
        ->capture_default_str();
  }

  CLI::App app_{"Dunnock runs and trains neural networks on the device.", "dunnock"};
  Arguments arguments_;
  Handler handler_ = nullptr;
};

int report(const std::exception& error, int status) {
  std::cerr << "dunnock: " << printable(error.what(), true) << '\n';
  return status;
}

}  // namespace
}  // namespace dunnock::cli

int main(int count, char** words) {
  using namespace dunnock::cli;  // NOLINT(google-build-using-namespace)
  // A limit on file sizes then fails the write, as a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return CommandLine().execute(count, words);
  } catch (const UsageError& error) {
    return report(error, 2);
  } catch (const std::exception& error) {
    return report(error, 1);
  }
}
