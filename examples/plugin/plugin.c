/* A whole plugin: Mamba-2's scan in f32, token by token. */
#include <mambacheck/abi.h>
#include <math.h>
#include <stdio.h>

static const DLTensor* find(const mc_call* call, const char* name) {
  const DLTensor* input = mc_find(call->inputs, call->input_count, name);
  return input ? input : mc_find(call->outputs, call->output_count, name);
}

static float* data(const mc_call* call, const char* name) {
  const DLTensor* tensor = find(call, name);
  return tensor ? (float*)((char*)tensor->data + tensor->byte_offset) : NULL;
}

static mc_status supports(void* context, const mc_call* call, mc_traits* traits, mc_message* why) {
  (void)context, (void)traits; /* the default contract fits */
  int plain = !strcmp(call->profile, "mamba2") && call->op == MC_SCAN && mc_is_compact(call) &&
              call->precision == MC_F32 && call->path != MC_PARALLEL && find(call, "final_states");
  for (size_t i = 0; i < call->input_count; ++i) plain &= call->inputs[i].view.dtype.bits == 32;
  if (plain && !find(call, "cu_seqlens") && !find(call, "D") && !find(call, "z")) return MC_OK;
  snprintf(why->text, sizeof why->text, "only compact f32 mamba2 scans, with no D, z or packing");
  return MC_UNSUPPORTED;
}

static mc_status run(void* context, const mc_call* call, mc_message* why) {
  (void)context, (void)why;
  const int64_t *size = find(call, "x")->shape, T = size[1], H = size[2], P = size[3];
  const int64_t G = find(call, "B")->shape[2], N = find(call, "B")->shape[3];
  const float *x = data(call, "x"), *dt = data(call, "dt"), *bias = data(call, "dt_bias");
  const float *A = data(call, "A"), *B = data(call, "B"), *C = data(call, "C");
  const float* initial = data(call, "initial_states");
  float *out = data(call, "out"), *state = data(call, "final_states");
  for (int64_t i = 0; i < size[0] * H * P * N; ++i) state[i] = initial ? initial[i] : 0;
  for (int64_t i = 0; i < size[0] * T * H * P; ++i) {
    const int64_t token = i / (H * P), head = i / P % H, keys = (token * G + head / (H / G)) * N;
    const float logit = dt[i / P] + (bias ? bias[head] : 0);
    const float step = logit > 20 ? logit : log1pf(expf(logit)), decay = expf(step * A[head]);
    float* h = state + (token / T * H * P + i % (H * P)) * N;
    out[i] = 0;
    for (int64_t n = 0; n < N; ++n) {
      h[n] = decay * h[n] + step * x[i] * B[keys + n];
      out[i] += C[keys + n] * h[n];
    }
  }
  return MC_OK;
}

const mc_backend* mambacheck_backend(uint32_t host_abi_version, mc_message* why) {
  (void)host_abi_version, (void)why;
  static const mc_backend backend = {MC_ABI_VERSION, "example", {kDLCPU, 0}, NULL,
                                     supports,       run,       NULL};
  return &backend;
}
