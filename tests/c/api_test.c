/* Goes through the whole C API, as a program in C that links the installed libraries.
 * Usage: api_test LINEAR_MODEL LANGUAGE_MODEL. The first takes float32[?, 4] and gives three scores. */
#include <dunnock.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(readability-identifier-naming): C has its own conventions. */
static void expect(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "line %d does not hold; the last error is: %s\n", line, dnk_last_error());
  exit(1);
}

#define EXPECT(condition) expect(condition, __LINE__)
#define OK(call) EXPECT((call) == DNK_OK)
#define FAILS(call, words) EXPECT((call) == DNK_ERROR && strstr(dnk_last_error(), words) != nullptr)

static float x[] = {1, 2, 3, 4, -1, 0, 1, 0};
static const dnk_tensor input = {{DNK_FLOAT32, 2, {2, 4}}, x};

static void check_inference(const char* path) {
  dnk_options* options = nullptr;
  dnk_session* session = nullptr;
  dnk_tensor_info info;
  OK(dnk_options_new(&options));
  OK(dnk_options_set_text(options, "memory_budget", "64MiB"));
  OK(dnk_options_set_flag(options, "strict", 1));
  OK(dnk_options_set_json(options, "backends", "[\"cpu\"]"));
  OK(dnk_session_open(path, options, &session));
  OK(dnk_session_input(session, 0, &info));
  EXPECT(dnk_session_input_count(session) == 1 && dnk_session_output_count(session) == 1);
  EXPECT(strcmp(info.name, "x") == 0 && info.type.rank == 2 && info.type.shape[0] == -1);

  float y[6];
  const dnk_tensor bound = {{DNK_FLOAT32, 2, {2, 3}}, y};
  dnk_tensors* outputs = nullptr;
  OK(dnk_session_run_into(session, &input, 1, &bound, 1));
  FAILS(dnk_session_run(session, &bound, 1, &outputs), "input 'x' has the wrong shape");
  FAILS(dnk_session_run(session, &(dnk_tensor){{DNK_FLOAT32, 99, {0}}, x}, 1, &outputs), "99 is not a rank");
  FAILS(dnk_session_run(session, &(dnk_tensor){input.type, nullptr}, 1, &outputs), "null");
  FAILS(dnk_session_run(nullptr, &input, 1, &outputs), "'session' is null");
  FAILS(dnk_session_output(session, 1, &info), "there is no tensor 1");
  FAILS(dnk_session_set_state(session, "x", &input), "'x'");
  OK(dnk_session_cancel(session));
  OK(dnk_session_reset(session));
  OK(dnk_session_run(session, &input, 1, &outputs));
  dnk_session_free(session);
  EXPECT(dnk_tensors_count(outputs) == 1 && dnk_tensors_at(outputs, 1) == nullptr &&
         ((float*)dnk_tensors_at(outputs, 0)->data)[5] == y[5]);
  printf("%.9g\n", y[5]);
  dnk_tensors_free(outputs);

  OK(dnk_options_set_int(options, "thread", 2));
  FAILS(dnk_session_open(path, options, &session), "did you mean 'threads'");
  EXPECT(session == nullptr);
  FAILS(dnk_session_open_bytes("<html>", 6, nullptr, &session), "an HTML or XML page");
  dnk_options_free(options);
}

static void check_training(const char* path) {
  dnk_options* options = nullptr;
  dnk_trainer* trainer = nullptr;
  int64_t classes[] = {2, 0};
  const dnk_tensor labels = {{DNK_INT64, 1, {2}}, classes};
  double losses[3];
  OK(dnk_options_new(&options));
  OK(dnk_options_set_text(options, "optimizer.type", "sgd"));
  OK(dnk_options_set_real(options, "optimizer.lr", 0.05));
  OK(dnk_trainer_open(path, options, &trainer));
  dnk_options_free(options);
  OK(dnk_trainer_save(trainer, "start.safetensors"));
  for (int step = 0; step < 2; ++step) OK(dnk_trainer_step(trainer, &input, 1, &labels, 1, &losses[step]));
  OK(dnk_trainer_save_adapter(trainer, "adapter.safetensors"));
  OK(dnk_trainer_export(trainer, "tuned.onnx"));
  OK(dnk_trainer_load(trainer, "start.safetensors"));
  OK(dnk_trainer_step(trainer, &input, 1, &labels, 1, &losses[2]));
  EXPECT(losses[1] < losses[0] && losses[2] == losses[0]);
  dnk_tensors* outputs = nullptr;
  OK(dnk_trainer_predict(trainer, &input, 1, &outputs));
  EXPECT(dnk_tensors_at(outputs, 0)->type.shape[1] == 3);
  dnk_tensors_free(outputs);
  dnk_trainer_free(trainer);
  printf("%.9g\n", losses[1]);
}

static int count_piece(const char* piece, size_t size, void* count) {
  EXPECT(size > 0 && piece[size] == 0);
  return ++*(int*)count == 2;
}

static void check_generation(const char* path) {
  const int64_t ids[] = {1, 2, 3, 4, 5};
  const size_t lengths[] = {3, 2};
  double losses[2];
  dnk_lora_trainer* trainer = nullptr;
  OK(dnk_lora_trainer_open(path, nullptr, &trainer));
  for (int step = 0; step < 2; ++step) OK(dnk_lora_trainer_step(trainer, ids, nullptr, lengths, 2, &losses[step]));
  EXPECT(losses[1] < losses[0]);
  OK(dnk_lora_trainer_save_adapter(trainer, "lora"));
  dnk_lora_trainer_free(trainer);

  dnk_options* sampling = nullptr;
  dnk_decoder* decoder = nullptr;
  dnk_token_stream* stream = nullptr;
  OK(dnk_options_new(&sampling));
  OK(dnk_options_set_int(sampling, "max_tokens", 9));
  OK(dnk_decoder_open(path, nullptr, &decoder));
  OK(dnk_decoder_start(decoder, ids, 3, sampling, &stream));
  dnk_decoder_free(decoder);
  for (int64_t id = 0; dnk_token_stream_next(stream, &id) == DNK_OK && id >= 0;) printf("%ld\n", (long)id);
  dnk_token_stream_free(stream);

  dnk_generator* generator = nullptr;
  const char* const turns[] = {"user", "Hello"};
  int pieces[2] = {0, 0};
  OK(dnk_generator_open(path, nullptr, &generator));
  OK(dnk_generator_generate(generator, "Hello", sampling, count_piece, &pieces[0]));
  OK(dnk_generator_chat(generator, turns, 1, sampling, count_piece, &pieces[1]));
  EXPECT(pieces[0] == 2 && pieces[1] == 2);
  FAILS(dnk_generator_generate(generator, "", nullptr, count_piece, pieces), "the prompt is empty");
  dnk_generator_free(generator);
  dnk_options_free(sampling);
}

int main(int count, char** words) {
  EXPECT(count == 3);
  check_inference(words[1]);
  check_training(words[1]);
  check_generation(words[2]);
  return 0;
}
/* NOLINTEND(readability-identifier-naming) */
