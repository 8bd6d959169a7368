// The kernels of language models on each instruction set, and a whole decoder.
#include "ops/decoding.h"

#include <unistd.h>

#include <thread>

#include "core/element.h"
#include "core/write_file.h"
#include "dunnock/lora_trainer.h"
#include "formats/safetensors.h"
#include "support/allocations.h"
#include "support/sample.h"

namespace dunnock {
namespace {

// Any codes, or the same in each two bytes, with scales near 1/64.
StoredMatrix random_matrix(Sample& s, Encoding encoding, int64_t rows, int64_t columns,
                           std::optional<uint16_t> codes = {}) {
  const EncodingInfo& info = info_of(encoding);
  std::vector<uint16_t> halves(bytes_of(encoding, rows * columns) / 2);
  for (size_t i = 0; i < halves.size(); ++i) {
    const int64_t place = static_cast<int64_t>(i) % (info.bytes / 2);
    const bool is_scale = encoding == Encoding::q6_k ? place == info.bytes / 2 - 1 : place < (info.has_minimum ? 2 : 1);
    halves[i] = !is_coded(encoding) ? s.pick(0x3d00, 0x3f00) + 0x8000 * s.pick(0, 1)
                : is_scale          ? s.pick(0x2000, 0x2800)
                                    : codes.value_or(s.pick(0, 0xffff));
  }
  const FileBytes file = FileBytes::copy_of(std::as_bytes(std::span(halves)));
  return {encoding, columns, file, file.view()};
}

// Rounding to 8 bits leaves it as it is, so that all that differs is the order of the sums.
Value rounded_input(Sample& s, int64_t rows, int64_t columns) {
  const Tensor x({DType::f32, {rows, columns}});
  for (int64_t i = 0; i < x.elements(); ++i)
    x.values<float>()[i] =
        static_cast<float>(i % 32 == 5 ? 127 : s.pick(-127, 127)) / static_cast<float>(64 << i / 32 % 3);
  return s.input(x);
}

TEST(Decoding, ProductsOfEachEncodingInBothDirections) {
  int round = 0;
  for_seeds(66, [&](Sample& s) {
    const auto encoding = static_cast<Encoding>(round % 11);
    const bool is_backward = round++ % 3 == 2;
    const int64_t columns = is_coded(encoding) ? info_of(encoding).weights * s.pick(1, 2) : s.pick(1, 90);
    const int64_t outputs = s.one_of({1, 33, 70, is_backward ? 270 : 64});
    const int64_t rows = s.one_of({1, 2, 7, 13});
    const Value x = rounded_input(s, rows, is_backward ? outputs : columns);
    const StoredMatrix matrix = random_matrix(s, encoding, 2 * outputs, columns);
    const auto experts = std::make_shared<std::vector<StoredMatrix>>(
        std::vector{matrix.part({0, outputs}), matrix.part({outputs, 2 * outputs})});
    std::vector<int64_t> choices(rows);
    std::ranges::generate(choices, [&] { return s.pick(0, 1); });
    s.output(s.chance(25) ? expert_matmul(x, experts, s.input(Tensor::from({rows}, choices)), is_backward)
                          : stored_matmul(x, experts->at(1),
                                          s.chance(50) ? s.input({rows, is_backward ? columns : outputs}) : Value(),
                                          is_backward));
    // A K-quant's block has the product of two scales, which is rounded to fp16.
    for (const std::string& kernel : s.check_on_cpu(encoding >= Encoding::q4_k ? 1e-3 : 2e-5))
      EXPECT_FALSE(kernel.starts_with("ref:")) << kernel;
  });
}

TEST(Decoding, TheLargestCodesDoNotSaturateTheSums) {
  for (const Encoding encoding : {Encoding::q4_0, Encoding::q4_1, Encoding::q5_1, Encoding::q8_0, Encoding::q6_k}) {
    for (const uint16_t codes : {0xffff, 0x8080, 0x7f7f}) {
      Sample s;
      const Tensor x({DType::f32, {5, 256}});
      for (int64_t i = 0; i < x.elements(); ++i) x.values<float>()[i] = i / 256 % 2 == 0 ? 127 : -127;
      s.output(stored_matmul(s.input(x), random_matrix(s, encoding, 33, 256, codes), {}, false));
      s.check_on_cpu(1e-3);
    }
  }
}

// A Llama of one layer, in a folder of its own.
class DecoderTest : public testing::Test {
 protected:
  DecoderTest() {
    std::filesystem::create_directories(folder);
    write_file(folder / "config.json",
               {R"({"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2,
                                           "tie_word_embeddings": true})"});
    Sample s;
    Safetensors file;
    const auto add = [&](std::string_view name, const Shape& shape) {
      file.tensors[text("model.{}.weight", name)] = Constant::of(s.tensor(shape, shape.size() == 1 ? 1 : 0.3f));
    };
    add("embed_tokens", {50, 32});
    for (const char* name : {"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"}) add(name, {32});
    for (const std::string_view name :
         {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"})
      add(text("layers.0.{}_proj", name), {name.ends_with('k') || name.ends_with('v') ? 16 : 32, 32});
    file.save(folder / "model.safetensors");
    while (ids.size() < 270) ids.push_back(s.pick(0, 49));
  }
  ~DecoderTest() override { std::filesystem::remove_all(folder); }

  const std::filesystem::path folder = text("{}/dunnock-decoder-{}", testing::TempDir(), getpid());
  TokenIds ids;
};

TEST_F(DecoderTest, MatchesTheReferenceAndItself) {
  for (const auto& [quantize, tolerance] : {std::pair("", 1e-5), {"q8_0", 0.05}}) {
    const Decoder decoder(folder, {.threads = 2, .quantize = quantize});
    const Tensor stepwise = decoder.logits(ids, -1);
    decoder.reset();
    const Tensor whole = decoder.logits(ids);
    expect_close(whole, Decoder(folder, {.backends = {"ref"}, .quantize = quantize}).logits(ids), tolerance);
    expect_close(stepwise, Tensor(stepwise.type(), whole.bytes().last(stepwise.bytes().size()).data()), 0);
  }
}

TEST_F(DecoderTest, ATokenAllocatesNothing) {
  TokenStream stream = Decoder(folder, {.threads = 2})
                           .stream_ids(ids, {.temperature = 1, .top_k = 20, .top_p = 0.9, .repetition_penalty = 1.1});
  stream.next();
  stream.next();
  const int64_t before = allocations;
  int count = 2;
  while (stream.next()) ++count;
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(count, 256);
}

TEST_F(DecoderTest, ThreadsTakeTurns) {
  const Decoder decoder(folder, {.threads = 2});
  const auto generate = [&](int length) {
    return decoder.generate_ids({ids.begin(), ids.begin() + length}, {.max_tokens = 8});
  };
  std::vector<std::jthread> callers(8);
  for (int i = 0; i < 8; ++i)
    callers[i] = std::jthread([&, i, alone = generate(i + 1)] { EXPECT_EQ(generate(i + 1), alone); });
}

TEST_F(DecoderTest, LoraLowersTheLoss) {
  LoraTrainer trainer(folder, {.optimizer = Adam{0.02}, .quantize = "q4_0"});
  const std::vector<Example> batch = {{{ids.begin(), ids.begin() + 9}}};
  const double first = trainer.step(batch);
  for (int step = 0; step < 30; ++step) trainer.step(batch);
  EXPECT_LT(trainer.evaluate(batch), first / 2);
}

}  // namespace
}  // namespace dunnock
