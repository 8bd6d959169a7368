/* Dunnock's C API, which is its stable ABI. docs/c.md has the keys of the options.
 *
 * - A function that can fail returns a status, and leaves its message for dnk_last_error(). A handle that it was to
 *   give is then null.
 * - The caller frees each handle with the _free function of its type, in any order. Those take null too.
 * - No function keeps a pointer that it was given. A pointer that it gives stays valid as long as its handle.
 * - Options may be null, for the defaults. Text is UTF-8.
 * - Several threads may use one handle at once, except for options that are being set, and a token stream.
 */
#pragma once

#include "dunnock/c_types.h"

/* NOLINTBEGIN: C has its own conventions. */
#ifdef __cplusplus
extern "C" {
#endif

typedef enum dnk_status {
  DNK_OK,
  DNK_ERROR,       /* A file, an option or an argument is not valid. */
  DNK_UNSUPPORTED, /* It is valid, but Dunnock cannot carry it out. */
  DNK_CANCELLED
} dnk_status;

typedef struct dnk_options dnk_options;
typedef struct dnk_tensors dnk_tensors;
typedef struct dnk_session dnk_session;
typedef struct dnk_trainer dnk_trainer;
typedef struct dnk_decoder dnk_decoder;
typedef struct dnk_token_stream dnk_token_stream;
typedef struct dnk_lora_trainer dnk_lora_trainer;
typedef struct dnk_generator dnk_generator;

/* An open dimension is -1, and so is a rank that is not known. A scale of 0 means that the file gives none. */
typedef struct dnk_tensor_info {
  const char* name;
  dnk_type type;
  float scale;
  int32_t zero_point;
} dnk_tensor_info;

#pragma GCC visibility push(default)

const char* dnk_version(void);
/* That of this thread's last failure. It is valid until the next one. */
const char* dnk_last_error(void);
dnk_status dnk_load_plugin(const char* path);

/* A dot leads into a table, as in "optimizer.lr". Keys and values are checked by the function that takes them. */
dnk_status dnk_options_new(dnk_options** options);
dnk_status dnk_options_set_int(dnk_options* options, const char* key, int64_t value);
dnk_status dnk_options_set_real(dnk_options* options, const char* key, double value);
dnk_status dnk_options_set_flag(dnk_options* options, const char* key, int value);
dnk_status dnk_options_set_text(dnk_options* options, const char* key, const char* value);
/* For lists, and for tables whose keys have dots. */
dnk_status dnk_options_set_json(dnk_options* options, const char* key, const char* json);
void dnk_options_free(dnk_options* options);

/* Results, which own their elements. The second gives null past the end. */
size_t dnk_tensors_count(const dnk_tensors* tensors);
const dnk_tensor* dnk_tensors_at(const dnk_tensors* tensors, size_t index);
void dnk_tensors_free(dnk_tensors* tensors);

/* Inference, on an ONNX or TFLite file. */
dnk_status dnk_session_open(const char* path, const dnk_options* options, dnk_session** session);
dnk_status dnk_session_open_bytes(const void* bytes, size_t size, const dnk_options* options, dnk_session** session);
size_t dnk_session_input_count(const dnk_session* session);
size_t dnk_session_output_count(const dnk_session* session);
dnk_status dnk_session_input(const dnk_session* session, size_t index, dnk_tensor_info* info);
dnk_status dnk_session_output(const dnk_session* session, size_t index, dnk_tensor_info* info);
dnk_status dnk_session_run(dnk_session* session, const dnk_tensor* inputs, size_t input_count, dnk_tensors** outputs);
/* Writes into the caller's tensors, which have the outputs' types. It allocates nothing for shapes that it has run. */
dnk_status dnk_session_run_into(dnk_session* session, const dnk_tensor* inputs, size_t input_count,
                                const dnk_tensor* outputs, size_t output_count);
/* Makes the runs that are under way return DNK_CANCELLED. */
dnk_status dnk_session_cancel(dnk_session* session);
dnk_status dnk_session_reset(dnk_session* session);
dnk_status dnk_session_set_state(dnk_session* session, const char* input, const dnk_tensor* value);
/* An empty path drops the adapter. */
dnk_status dnk_session_set_adapter(dnk_session* session, const char* path);
void dnk_session_free(dnk_session* session);

/* Training. A step gives the loss before its update, unless `loss` is null. */
dnk_status dnk_trainer_open(const char* path, const dnk_options* options, dnk_trainer** trainer);
size_t dnk_trainer_input_count(const dnk_trainer* trainer);
dnk_status dnk_trainer_input(const dnk_trainer* trainer, size_t index, dnk_tensor_info* info);
dnk_status dnk_trainer_step(dnk_trainer* trainer, const dnk_tensor* inputs, size_t input_count,
                            const dnk_tensor* labels, size_t label_count, double* loss);
dnk_status dnk_trainer_predict(dnk_trainer* trainer, const dnk_tensor* inputs, size_t input_count,
                               dnk_tensors** outputs);
dnk_status dnk_trainer_save(dnk_trainer* trainer, const char* path);
dnk_status dnk_trainer_load(dnk_trainer* trainer, const char* path);
dnk_status dnk_trainer_save_adapter(dnk_trainer* trainer, const char* path);
dnk_status dnk_trainer_export(dnk_trainer* trainer, const char* path);
void dnk_trainer_free(dnk_trainer* trainer);

/* Generation on token ids, from a GGUF file or a Hugging Face folder. */
dnk_status dnk_decoder_open(const char* path, const dnk_options* options, dnk_decoder** decoder);
dnk_status dnk_decoder_start(dnk_decoder* decoder, const int64_t* prompt, size_t length, const dnk_options* sampling,
                             dnk_token_stream** stream);
/* Gives -1 after the last token. */
dnk_status dnk_token_stream_next(dnk_token_stream* stream, int64_t* id);
void dnk_token_stream_free(dnk_token_stream* stream);
void dnk_decoder_free(dnk_decoder* decoder);

/* LoRA for a language model. A batch has `count` sequences, one after another. `labels` may be null. */
dnk_status dnk_lora_trainer_open(const char* path, const dnk_options* options, dnk_lora_trainer** trainer);
dnk_status dnk_lora_trainer_step(dnk_lora_trainer* trainer, const int64_t* ids, const int64_t* labels,
                                 const size_t* lengths, size_t count, double* loss);
dnk_status dnk_lora_trainer_save(dnk_lora_trainer* trainer, const char* path);
dnk_status dnk_lora_trainer_load(dnk_lora_trainer* trainer, const char* path);
dnk_status dnk_lora_trainer_save_adapter(dnk_lora_trainer* trainer, const char* folder);
void dnk_lora_trainer_free(dnk_lora_trainer* trainer);

/* Generation on text. These are in the library dunnock_text. A piece has whole characters, and a zero byte after its
 * `size`. It is valid during the call, which returns other than 0 to stop. */
typedef int (*dnk_on_piece)(const char* piece, size_t size, void* context);
dnk_status dnk_generator_open(const char* path, const dnk_options* options, dnk_generator** generator);
dnk_status dnk_generator_generate(dnk_generator* generator, const char* prompt, const dnk_options* sampling,
                                  dnk_on_piece on_piece, void* context);
/* Answers the messages, of which `turns` has the role and then the content. */
dnk_status dnk_generator_chat(dnk_generator* generator, const char* const* turns, size_t message_count,
                              const dnk_options* sampling, dnk_on_piece on_piece, void* context);
void dnk_generator_free(dnk_generator* generator);

/* For libraries that extend this API: sets what dnk_last_error() gives, and returns the status. */
dnk_status dnk_fail(dnk_status status, const char* message);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND */
