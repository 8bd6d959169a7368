/* Classifies a JPEG photo with an ImageNet-style model: classify MODEL PHOTO
 * A float input gets ImageNet's usual normalisation, and a uint8 one the pixels. */
#include <dunnock.h>
#include <stdio.h>
#include <stdlib.h>
/* It needs stdio.h first. */
#include <jpeglib.h>

/* NOLINTBEGIN(readability-identifier-naming): C has its own conventions. */
typedef struct {
  unsigned char* pixels;
  int64_t width;
  int64_t height;
} photo;

static void stop(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(dnk_status status) {
  if (status != DNK_OK) stop(dnk_last_error());
}

static photo read_jpeg(const char* path) {
  FILE* file = fopen(path, "rb");
  if (file == nullptr) stop("cannot open the photo");
  struct jpeg_error_mgr errors;
  struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
  jpeg_create_decompress(&jpeg);
  jpeg_stdio_src(&jpeg, file);
  jpeg_read_header(&jpeg, TRUE);
  jpeg.out_color_space = JCS_RGB;
  jpeg_start_decompress(&jpeg);
  const photo result = {malloc((size_t)3 * jpeg.output_width * jpeg.output_height), jpeg.output_width,
                        jpeg.output_height};
  if (result.pixels == nullptr) stop("out of memory");
  while (jpeg.output_scanline < jpeg.output_height) {
    unsigned char* row = result.pixels + 3 * result.width * jpeg.output_scanline;
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  jpeg_destroy_decompress(&jpeg);
  fclose(file);
  return result;
}

/* Stretches the photo to the input, with its channels first or last. */
static void fill(const dnk_tensor* input, const photo* source) {
  static const float mean[] = {123.7f, 116.3f, 103.5f};
  static const float deviation[] = {58.4f, 57.1f, 57.4f};
  const int is_planar = input->type.shape[1] == 3;
  const int64_t height = input->type.shape[is_planar ? 2 : 1];
  const int64_t width = input->type.shape[is_planar ? 3 : 2];
  for (int64_t i = 0; i < height * width; ++i) {
    const int64_t nearest = i / width * source->height / height * source->width + i % width * source->width / width;
    for (int64_t colour = 0; colour < 3; ++colour) {
      const unsigned char value = source->pixels[3 * nearest + colour];
      const int64_t at = is_planar ? colour * height * width + i : 3 * i + colour;
      if (input->type.dtype == DNK_UINT8) ((unsigned char*)input->data)[at] = value;
      if (input->type.dtype == DNK_FLOAT32)
        ((float*)input->data)[at] = ((float)value - mean[colour]) / deviation[colour];
    }
  }
}

static float score(const dnk_tensor* scores, int64_t i) {
  return scores->type.dtype == DNK_UINT8 ? (float)((unsigned char*)scores->data)[i] : ((float*)scores->data)[i];
}

int main(int count, char** words) {
  if (count != 3) stop("usage: classify MODEL PHOTO");
  dnk_session* session = nullptr;
  dnk_tensor_info info;
  check(dnk_session_open(words[1], nullptr, &session));
  check(dnk_session_input(session, 0, &info));
  const int64_t* shape = info.type.shape;
  if (info.type.rank != 4 || shape[2] < 1 || shape[1] * shape[3] < 3 || (shape[1] != 3 && shape[3] != 3) ||
      (info.type.dtype != DNK_FLOAT32 && info.type.dtype != DNK_UINT8))
    stop("the model must take colour pictures of a fixed size, as float32 or uint8");

  dnk_tensor input = {info.type, calloc(shape[1] * shape[2] * shape[3], sizeof(float))};
  if (input.data == nullptr) stop("out of memory");
  input.type.shape[0] = 1;
  const photo source = read_jpeg(words[2]);
  fill(&input, &source);

  dnk_tensors* outputs = nullptr;
  check(dnk_session_run(session, &input, 1, &outputs));
  const dnk_tensor* scores = dnk_tensors_at(outputs, 0);
  if (scores->type.rank != 2 || scores->type.dtype != info.type.dtype) stop("the model must give a row of scores");
  int64_t best = 0;
  for (int64_t i = 1; i < scores->type.shape[1]; ++i) best = score(scores, i) > score(scores, best) ? i : best;
  printf("class %ld, with a score of %g\n", (long)best, score(scores, best));

  dnk_tensors_free(outputs);
  dnk_session_free(session);
  free(input.data);
  free(source.pixels);
  return 0;
}
/* NOLINTEND(readability-identifier-naming) */
