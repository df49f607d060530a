#include "cuda/layer/matmul.hpp"

#include <cublasLt.h>

#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

namespace mambacheck::impl::cuda {
namespace {

constexpr std::size_t kWorkspaceBytes = std::size_t{4} << 20;

void check_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(std::string("cuBLASLt: ") + cublasLtGetStatusString(status));
}

cublasLtHandle_t handle_for(const Device& device) {
  static std::mutex mutex;
  static std::map<int, cublasLtHandle_t> handles;
  const std::scoped_lock lock(mutex);
  cublasLtHandle_t& handle = handles[device.ordinal];
  if (handle == nullptr) {
    const RelaxedCapture relaxed;
    check_blas(cublasLtCreate(&handle));
  }
  return handle;
}

// cuBLASLt is column-major, so it sees each matrix transposed.
cublasLtMatrixLayoutOpaque_t layout_of(const Matrix& matrix, Type type) {
  const cudaDataType narrow = type == Type::f16 ? CUDA_R_16F : CUDA_R_16BF;
  cublasLtMatrixLayoutOpaque_t layout{};
  check_blas(cublasLtMatrixLayoutInit(&layout, type == Type::f32 ? CUDA_R_32F : narrow,
                                      matrix.columns, matrix.rows, matrix.pitch));
  return layout;
}

// The pedantic mode rules out tf32 and emulated f32, whatever the environment asks for.
cublasLtMatmulDescOpaque_t operation_for(Type type, const void* bias) {
  cublasLtMatmulDescOpaque_t operation{};
  check_blas(cublasLtMatmulDescInit(
      &operation, type == Type::f32 ? CUBLAS_COMPUTE_32F_PEDANTIC : CUBLAS_COMPUTE_32F,
      CUDA_R_32F));
  const auto set = [&](cublasLtMatmulDescAttributes_t which, auto value) {
    check_blas(cublasLtMatmulDescSetAttribute(&operation, which, &value, sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  if (bias != nullptr) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }
  return operation;
}

cublasLtMatmulPreferenceOpaque_t preferences() {
  cublasLtMatmulPreferenceOpaque_t result{};
  check_blas(cublasLtMatmulPreferenceInit(&result));
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t which, auto value) {
    check_blas(cublasLtMatmulPreferenceSetAttribute(&result, which, &value, sizeof value));
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{kWorkspaceBytes});
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto operand :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    set(operand, std::uint32_t{Matrix::kRowAlignment});
  }
  return result;
}

}  // namespace

void multiply(const Matrix& x, const Matrix& weight, const Matrix& bias, const Matrix& out,
              Context& context) {
  if (out.rows == 0 || out.columns == 0) return;
  cublasLtHandle_t handle = handle_for(context.device);
  auto operation = operation_for(context.operand, bias.data);
  auto weight_layout = layout_of(weight, context.operand);
  auto x_layout = layout_of(x, context.operand);
  auto out_layout = layout_of(out, context.operand);
  auto wishes = preferences();

  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  check_blas(cublasLtMatmulAlgoGetHeuristic(handle, &operation, &weight_layout, &x_layout,
                                            &out_layout, &out_layout, &wishes, 1, &choice, &found));
  if (found == 0) check_blas(CUBLAS_STATUS_NOT_SUPPORTED);

  const float alpha = 1, beta = 0;
  char* workspace = context.scratch<char>(static_cast<Size>(choice.workspaceSize));
  check_blas(cublasLtMatmul(handle, &operation, &alpha, weight.data, &weight_layout, x.data,
                            &x_layout, &beta, out.data, &out_layout, out.data, &out_layout,
                            &choice.algo, workspace, choice.workspaceSize, context.stream));
}

}  // namespace mambacheck::impl::cuda
