/* A custom operator with its gradient: com.example.SoftClip gives x / (1 + |x| / limit).
 *
 *   dunnock run model.onnx --plugin libsoft_clip.so -i x.npy
 */
#include <dunnock/plugin.h>
#include <math.h>

static const dnk_host* host;

static float limit_of(const dnk_call* call) {
  double limit = 1;
  host->reals(call->attributes, "limit", &limit, 1);
  return (float)limit;
}

static int64_t elements_of(const dnk_type* type) {
  int64_t count = 1;
  for (int axis = 0; axis < type->rank; ++axis) count *= type->shape[axis];
  return count;
}

static dnk_fault infer(const dnk_call* call) {
  if (call->input_count != 1 || call->output_count != 1 || call->inputs[0].type.dtype != DNK_FLOAT32)
    return "it takes one float32 tensor, and gives one";
  if (!(limit_of(call) > 0)) return "its limit must be positive";
  call->outputs[0].type = call->inputs[0].type;
  return nullptr;
}

static dnk_fault run(const dnk_call* call) {
  const float limit = limit_of(call);
  const float* x = call->inputs[0].data;
  float* y = call->outputs[0].data;
  for (int64_t i = elements_of(&call->inputs[0].type); i-- > 0;) y[i] = x[i] / (1 + fabsf(x[i]) / limit);
  return nullptr;
}

static dnk_fault gradient(const dnk_call* call) {
  const float limit = limit_of(call);
  const float* x = call->inputs[0].data;
  const float* dy = call->inputs[1].data;
  float* dx = call->outputs[0].data;
  for (int64_t i = elements_of(&call->inputs[0].type); i-- > 0;) {
    const float divisor = 1 + fabsf(x[i]) / limit;
    dx[i] = dy[i] / (divisor * divisor);
  }
  return nullptr;
}

static const dnk_operator soft_clip = {sizeof(dnk_operator), "com.example.SoftClip", infer, run, gradient};
static const dnk_operator* const operators[] = {&soft_clip};

const dnk_plugin dnk_plugin_table = {DNK_PLUGIN_VERSION, sizeof(dnk_plugin), &host, nullptr, 0, operators, 1};
