// The native parts of Tokenizer, Generator and LoraTrainer. dunnock/generation.py sorts out what users pass.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "dunnock/generator.h"
#include "dunnock/lora_trainer.h"
#include "feeds.h"
#include "unlocked.h"

namespace dunnock::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;  // NOLINT(google-build-using-namespace)
using Names = std::vector<std::string>;
using Path = std::filesystem::path;
using Budget = std::optional<int64_t>;

// An iterator, which several threads may share.
template <class Stream>
class Pieces {
 public:
  explicit Pieces(Stream stream) : stream_(std::move(stream)) {}

  template <class Work>
  auto with(Work work) {
    return unlocked([&] {
      const std::lock_guard lock(*mutex_);
      return work(stream_);
    });
  }

  static nb::class_<Pieces> bind(nb::module_& module, const char* name) {
    const auto next = [](Pieces& self) {
      auto piece = self.with([](Stream& stream) { return stream.next(); });
      return piece ? *std::move(piece) : throw nb::stop_iteration();
    };
    return nb::class_<Pieces>(module, name)
        .def("__iter__", [](nb::handle self) { return nb::borrow(self); })
        .def("__next__", next)
        .def_prop_ro("end_reason",
                     [](Pieces& self) { return self.with([](Stream& stream) { return stream.end_reason(); }); });
  }

 private:
  Stream stream_;
  std::unique_ptr<std::mutex> mutex_ = std::make_unique<std::mutex>();
};

void bind_tokenizer(nb::module_& module) {
  nb::class_<Message>(module, "Message").def(nb::init<std::string, std::string>());
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def(nb::init<Path>())
      .def(nb::init<const Tokenizer&>())
      .def("_encode", &Tokenizer::encode, Unlocked())
      .def("_encode_chat", &Tokenizer::encode_chat, Unlocked())
      .def("_decode", [](const Tokenizer& self, const TokenIds& ids,
                         bool keeps_special) { return self.decode(ids, keeps_special); })
      .def_prop_ro("end_token", &Tokenizer::end_token);
}

void bind_streams(nb::module_& module) {
  nb::class_<Sampling>(module, "Sampling")
      .def(nb::init<int64_t, double, int64_t, double, double, std::optional<uint64_t>, std::optional<TokenIds>>(),
           "max_tokens"_a = Sampling().max_tokens, "temperature"_a = 0, "top_k"_a = 0, "top_p"_a = 1,
           "repetition_penalty"_a = 1, "seed"_a = nb::none(), "stop_tokens"_a = nb::none());
  Pieces<TokenStream>::bind(module, "TokenStream");
  Pieces<TextStream>::bind(module, "TextStream")
      .def_prop_ro("ids",
                   [](Pieces<TextStream>& self) { return self.with([](TextStream& stream) { return stream.ids(); }); })
      .def_prop_ro("prompt_ids", [](Pieces<TextStream>& self) {
        return self.with([](TextStream& stream) { return stream.prompt_ids(); });
      });
}

void bind_lora_trainer(nb::module_& module) {
  nb::class_<Example>(module, "Example").def(nb::init<TokenIds, TokenIds>());
  nb::class_<LoraTrainerOptions>(module, "LoraTrainerOptions")
      .def(nb::init<Lora, Optimizer, Schedule, double, uint64_t, int, std::string, Budget, Path>(), "lora"_a,
           "optimizer"_a, "schedule"_a, "clip_norm"_a, "seed"_a, "threads"_a, "quantize"_a, "memory_budget"_a.none(),
           "swap_dir"_a);
  nb::class_<LoraTrainer>(module, "LoraTrainer")
      .def(nb::init<Path, LoraTrainerOptions>(), Unlocked())
      .def("_step", &LoraTrainer::step, Unlocked())
      .def("_evaluate", &LoraTrainer::evaluate, Unlocked())
      .def_prop_ro("steps", &LoraTrainer::steps, Unlocked())
      .def_prop_ro("lr", &LoraTrainer::learning_rate, Unlocked())
      .def_prop_ro("targets", &LoraTrainer::targets)
      .def("memory", &LoraTrainer::memory, "length"_a, Unlocked())
      .def("profile", &LoraTrainer::profile, "length"_a, "repeats"_a = 3, Unlocked())
      .def(
          "weights", [](const LoraTrainer& self) { return to_dict(unlocked([&] { return self.weights(); })); },
          "Copies of the factors, by PEFT's names.")
      .def("set_weights", set_weights<LoraTrainer>, "weights"_a)
      .def("save_adapter", &LoraTrainer::save_adapter, "folder"_a, Unlocked(), "Writes the two files that PEFT loads.")
      .def("save", &LoraTrainer::save, "path"_a, "note"_a = "", Unlocked(), "Writes a checkpoint.")
      .def("load", &LoraTrainer::load, "path"_a, Unlocked(), "Takes a checkpoint or an adapter, and returns the note.");
}

}  // namespace

void bind_generator(nb::module_& module) {
  bind_tokenizer(module);
  bind_streams(module);
  bind_lora_trainer(module);
  nb::class_<GeneratorOptions>(module, "GeneratorOptions")
      .def(nb::init<int, Names, int64_t, std::string, Path, Budget, Path, Path, bool>(), "threads"_a, "backends"_a,
           "context"_a, "quantize"_a, "adapter"_a, "memory_budget"_a.none(), "cache_dir"_a, "swap_dir"_a, "strict"_a);
  nb::class_<Generator>(module, "Generator")
      .def(nb::init<Path, GeneratorOptions>(), Unlocked())
      .def_prop_ro("context", &Generator::context)
      .def_prop_ro("vocabulary", &Generator::vocabulary)
      .def_prop_ro("stop_tokens", &Generator::stop_tokens)
      .def_prop_ro("threads", &Generator::threads)
      .def_prop_ro("plans_made", &Generator::plans_made, Unlocked())
      .def_prop_ro("positions_computed", &Generator::positions_computed, Unlocked())
      .def("memory", &Generator::memory, Unlocked())
      .def("reset", &Generator::reset, Unlocked(), "Forgets the last sequence.")
      .def(
          "set_adapter",
          [](const Generator& self, const std::optional<Path>& path) { self.set_adapter(path.value_or("")); },
          "path"_a.none(), Unlocked(), "Swaps the adapter, or with None, drops it.")
      .def("profile", &Generator::profile, "positions"_a = 1, "past"_a = 0, "repeats"_a = 10, Unlocked())
      .def("_tokenizer", [](const Generator& self) { return self.tokenizer(); })
      .def("_logits", [](const Generator& self, const TokenIds& ids,
                         int64_t first) { return to_array(unlocked([&] { return self.logits(ids, first); })); })
      .def(
          "_stream_ids",
          [](const Generator& self, const TokenIds& ids, const Sampling& sampling) {
            return Pieces(self.stream_ids(ids, sampling));
          },
          Unlocked())
      .def(
          "_stream",
          [](const Generator& self, std::string_view prompt, const Sampling& sampling, const Names& stops) {
            return Pieces(self.stream(prompt, sampling, stops));
          },
          Unlocked())
      .def(
          "_chat",
          [](const Generator& self, const std::vector<Message>& messages, const Sampling& sampling,
             const Names& stops) { return Pieces(self.chat(messages, sampling, stops)); },
          Unlocked());
}

}  // namespace dunnock::python
