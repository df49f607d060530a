/* The interface between mambacheck and an implementation. docs/abi.md has the tensor names.
 *
 * A plugin is a shared library that exports mambacheck_backend(). The built-in CPU and CUDA kernels
 * are plugins too. */
#ifndef MAMBACHECK_ABI_H
#define MAMBACHECK_ABI_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Structs only grow at their ends, and each growth raises this number. */
#define MC_ABI_VERSION 1

#define MC_EXPORT __attribute__((visibility("default")))

typedef enum {
  MC_OK = 0,
  MC_UNSUPPORTED = 1, /* a valid call that this implementation declines */
  MC_INVALID = 2,     /* a missing tensor, or a wrong shape, type or device */
  MC_FAILED = 3       /* anything else, such as exhausted memory or a device error */
} mc_status;

typedef enum { MC_SCAN = 0, MC_LAYER = 1 } mc_op;

typedef enum {
  MC_RECURRENT = 0, /* token by token, in one call */
  MC_PARALLEL = 1,  /* chunked matrix form */
  MC_STEP = 2       /* one token a call: the token axis is there, and has length 1 */
} mc_path;

/* The narrowest format that the arithmetic may use. It selects the error budget. */
typedef enum { MC_F64 = 0, MC_F32 = 1, MC_TF32 = 2, MC_F16 = 3, MC_BF16 = 4 } mc_precision;

/* Strides count elements, and may be 0. Null strides mean compact row-major order. */
typedef struct {
  const char* name;
  DLTensor view;
} mc_tensor;

/* The caller owns every tensor. An optional tensor is absent by not being listed. */
typedef struct {
  const char* profile; /* such as "mamba3" */
  mc_op op;
  mc_path path;
  mc_precision precision;
  double eps; /* of a layer's norms */
  const mc_tensor* inputs;
  size_t input_count;
  const mc_tensor* outputs;
  size_t output_count;
  void* stream;   /* a cudaStream_t on CUDA, where run() may return before the work is done */
  int64_t groups; /* of B and C in a mamba2 layer, whose shapes do not tell */
} mc_call;

/* How an implementation rounds. supports() receives the defaults of the call's precision, and may
 * tighten or loosen them. Reports show every change. */
typedef struct {
  double operand_roundoff; /* relative, of stored intermediates and of the operands of products */
  double phase_error;      /* in radians, of the summed angle where it is used; does not add up */
  double angle_error;      /* relative, of each token's angle, as from a fast tanh; adds up */
  double phase_roundoff;   /* relative, of forming and summing angles; adds up */
  double state_roundoff;   /* relative, if the state is rounded to a narrow type at each token */
  /* The most tokens that a running sum of log-decays or angles covers before two such sums are
   * subtracted. 0 if no accuracy is lost that way. */
  int64_t sum_window;
} mc_contract;

typedef struct {
  mc_contract contract;
  /* Left at 0, state travels in the profile's state tensors. Otherwise a call that is asked for its
   * state gets one output "opaque_state" of so many bytes, and the next call gets it as an input.
   */
  int64_t opaque_state_bytes;
} mc_traits;

/* A null-terminated reason for any status but MC_OK. */
typedef struct {
  char text[512];
} mc_message;

typedef struct {
  uint32_t abi_version; /* the MC_ABI_VERSION that the plugin was built with */
  const char* name;
  DLDevice device; /* where tensors live: kDLCPU or kDLCUDA */
  void* context;   /* passed back to each function */
  /* Decides from names, shapes and types. It must not read the tensors' data, which may be null. */
  mc_status (*supports)(void* context, const mc_call* call, mc_traits* traits, mc_message* why);
  /* Writes every element of every output, and changes no input. */
  mc_status (*run)(void* context, const mc_call* call, mc_message* why);
  /* Optional, and called in place of run() when "grad_out" is among the inputs. Its outputs are
   * "grad_" and the name of an input. supports() is asked first. */
  mc_status (*backward)(void* context, const mc_call* call, mc_message* why);
} mc_backend;

/* Returns a backend that lives as long as the library, or null with a reason if this machine cannot
 * run it. host_abi_version is the caller's MC_ABI_VERSION. */
MC_EXPORT const mc_backend* mambacheck_backend(uint32_t host_abi_version, mc_message* why);

/* The tensor of that name, or null. */
static inline const DLTensor* mc_find(const mc_tensor* tensors, size_t count, const char* name) {
  for (size_t i = 0; i < count; ++i) {
    if (strcmp(tensors[i].name, name) == 0) return &tensors[i].view;
  }
  return NULL;
}

/* Whether every tensor of the call is in compact row-major order. */
static inline int mc_is_compact(const mc_call* call) {
  for (size_t i = 0; i < call->input_count + call->output_count; ++i) {
    const DLTensor* view =
        i < call->input_count ? &call->inputs[i].view : &call->outputs[i - call->input_count].view;
    int64_t compact = 1;
    for (int axis = view->ndim - 1; axis >= 0 && view->strides != NULL; --axis) {
      if (view->shape[axis] > 1 && view->strides[axis] != compact) return 0;
      compact *= view->shape[axis];
    }
  }
  return 1;
}

#ifdef __cplusplus
}
#endif

#endif
