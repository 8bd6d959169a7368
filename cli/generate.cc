// dunnock generate
#include <unistd.h>

#include <chrono>

#include "commands.h"
#include "json.h"
#include "output.h"
#include "text_data.h"

namespace dunnock::cli {
namespace {

using Clock = std::chrono::steady_clock;

// Prints the text as it comes, and returns all of it.
std::string show(TextStream stream, const Generator& generator, const Arguments& arguments) {
  const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  const int64_t computed = generator.positions_computed();
  const Clock::time_point start = Clock::now();
  double first = 0;
  size_t first_tokens = 0;
  const auto seconds = [&] { return std::chrono::duration<double>(Clock::now() - start).count(); };
  std::string all;
  while (const std::optional<std::string> piece = stream.next()) {
    if (all.empty()) std::tie(first, first_tokens) = std::pair(seconds(), stream.ids().size());
    all += *piece;
    if (!arguments.json && !(std::cout << (is_terminal ? printable(*piece, true) : *piece) << std::flush))
      throw Error("cannot write to standard output");
  }
  const size_t tokens = stream.ids().size();
  const double rate =
      tokens > first_tokens && !all.empty() ? static_cast<double>(tokens - first_tokens) / (seconds() - first) : NAN;
  if (arguments.json) {
    print_json({{"text", all},
                {"ids", stream.ids()},
                {"prompt_ids", stream.prompt_ids()},
                {"end_reason", stream.end_reason()},
                {"positions_computed", generator.positions_computed() - computed},
                {"first_piece_seconds", first},
                {"tokens_per_second", rate}});
    return all;
  }
  std::cout << '\n' << std::flush;
  if (all.empty() && stream.end_reason() == "stop" && !arguments.generation.is_chat)
    std::cerr << "The model ended at once. To have it answer the prompt, add --chat.\n";
  if (stream.end_reason() == "context") std::cerr << text("The context of {} tokens is full.\n", generator.context());
  if (stream.end_reason() == "max_tokens" && is_terminal)
    std::cerr << text("Stopped after {} tokens; see --max-tokens.\n", tokens);
  if (!std::isnan(rate) && isatty(STDERR_FILENO) != 0)
    std::cerr << text("A prompt of {} tokens took {}; then {:.1f} tokens a second.\n", stream.prompt_ids().size(),
                      format_seconds(first), rate);
  return all;
}

}  // namespace

GeneratorOptions generator_options(const Arguments& arguments) {
  const SessionOptions& s = arguments.session;
  return {s.threads,
          s.backends,
          arguments.generation.context,
          arguments.generation.quantize,
          s.adapter,
          s.memory_budget,
          s.cache_dir,
          s.swap_dir,
          s.strict};
}

void generate(const Arguments& arguments) {
  Arguments own = arguments;
  GenerationArguments& given = own.generation;
  given.is_chat |= given.system.has_value();
  if (!given.prompt_file.empty()) given.prompt = read_text(given.prompt_file);
  if (!given.prompt && !given.is_chat) throw UsageError("give --prompt or --prompt-file, or --chat for a conversation");
  const Generator generator(arguments.model, generator_options(arguments));
  std::vector<Message> messages;
  if (given.system) messages.push_back({"system", *given.system});
  const auto answer = [&](const std::string& prompt) {
    messages.push_back({"user", prompt});
    TextStream stream = given.is_chat ? generator.chat(messages, given.sampling, given.stops)
                                      : generator.stream(prompt, given.sampling, given.stops);
    messages.push_back({"assistant", show(std::move(stream), generator, own)});
  };
  if (given.prompt) return answer(*given.prompt);
  const char* const cue = isatty(STDIN_FILENO) != 0 ? "> " : "";
  for (std::string line; std::cerr << cue, std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) answer(line);
  }
}

}  // namespace dunnock::cli
