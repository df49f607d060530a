/* A whole plugin: the mamba3-dense scan in f64, token by token, on compact tensors.
 *
 *   cc -O2 -shared -fPIC -Iinclude examples/dense_plugin.c -o plugin.so -lm
 *   ./run check ./plugin.so
 */
#include <mambacheck/abi.h>
#include <math.h>
#include <stdio.h>

static mc_status decline(mc_message* why, const char* reason) {
  snprintf(why->text, sizeof why->text, "%s", reason);
  return MC_UNSUPPORTED;
}

static const DLTensor* tensor(const mc_call* call, const char* name) {
  const DLTensor* input = mc_find(call->inputs, call->input_count, name);
  return input ? input : mc_find(call->outputs, call->output_count, name);
}

static double* data(const mc_call* call, const char* name) {
  const DLTensor* found = tensor(call, name);
  return found ? (double*)((char*)found->data + found->byte_offset) : NULL;
}

static mc_status supports(void* context, const mc_call* call, mc_traits* traits, mc_message* why) {
  (void)context, (void)traits; /* the default contract fits */
  if (strcmp(call->profile, "mamba3-dense") != 0 || call->op != MC_SCAN)
    return decline(why, "dense scans only");
  if (call->precision != MC_F64) return decline(why, "f64 only");
  if (call->path == MC_PARALLEL) return decline(why, "no parallel path");
  if (tensor(call, "cu_seqlens") || !tensor(call, "final_h"))
    return decline(why, "unpacked, with final states");
  for (size_t i = 0; i < call->input_count; ++i) {
    if (call->inputs[i].view.dtype.bits != 64) return decline(why, "f64 tensors only");
  }
  return mc_is_compact(call) ? MC_OK : decline(why, "compact tensors only");
}

static mc_status run(void* context, const mc_call* call, mc_message* why) {
  (void)context, (void)why;
  const int64_t *size = tensor(call, "x")->shape, T = size[1], H = size[2], R = size[3],
                P = size[4];
  const int64_t N = tensor(call, "B")->shape[4];
  const double *x = data(call, "x"), *B = data(call, "B"), *C = data(call, "C"),
               *theta = data(call, "theta");
  const double *dt = data(call, "dt"), *adt = data(call, "adt"), *lam = data(call, "lam");
  const double *initial_h = data(call, "initial_h"), *initial_write = data(call, "initial_write");
  double* out = data(call, "out");

  for (int64_t unit = 0; unit < size[0] * H; ++unit) { /* one head of one row */
    double *h = data(call, "final_h") + unit * N * P,
           *write = data(call, "final_write") + unit * N * P;
    for (int64_t i = 0; i < N * P; ++i) {
      h[i] = initial_h ? initial_h[unit * N * P + i] : 0;
      write[i] = initial_write ? initial_write[unit * N * P + i] : 0;
    }
    for (int64_t t = 0, at = unit / H * T * H + unit % H; t < T; ++t, at += H) {
      const double alpha = exp(adt[at]), beta = (1 - lam[at]) * dt[at] * alpha;
      for (int64_t i = 0; i < N * P; ++i) h[i] = alpha * h[i] + beta * write[i];
      for (int64_t k = 0; k < N / 2; ++k) {
        const double phi = dt[at] * theta[at * (N / 2) + k], cosine = cos(phi), sine = sin(phi);
        for (int64_t i = 2 * k * P; i < (2 * k + 1) * P; ++i) {
          const double a = h[i], b = h[i + P];
          h[i] = a * cosine - b * sine, h[i + P] = a * sine + b * cosine;
        }
      }
      for (int64_t i = 0; i < N * P; ++i) {
        write[i] = 0;
        for (int64_t r = at * R; r < (at + 1) * R; ++r)
          write[i] += B[r * N + i / P] * x[r * P + i % P];
        h[i] += lam[at] * dt[at] * write[i];
      }
      for (int64_t i = at * R * P; i < (at + 1) * R * P; ++i) {
        out[i] = 0;
        for (int64_t n = 0; n < N; ++n) out[i] += C[i / P * N + n] * h[n * P + i % P];
      }
    }
  }
  return MC_OK;
}

const mc_backend* mambacheck_backend(uint32_t host_abi_version, mc_message* why) {
  (void)host_abi_version, (void)why;
  static const mc_backend backend = {.abi_version = MC_ABI_VERSION,
                                     .name = "example",
                                     .device = {kDLCPU, 0},
                                     .supports = supports,
                                     .run = run};
  return &backend;
}
