// The plugin that WRAPPED names, handed wrong addresses, so that its own kernels break the guards
// on its own device. QUIRK says how.
#include <dlfcn.h>
#include <mambacheck/abi.h>

#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

const mc_backend* wrapped = nullptr;

DLTensor& named(std::vector<mc_tensor>& tensors, std::string_view name) {
  return *const_cast<DLTensor*>(mc_find(tensors.data(), tensors.size(), name.data()));  // NOLINT
}

mc_status run(void* context, const mc_call* call, mc_message* why) {
  const std::string_view quirk = std::getenv("QUIRK");
  if (quirk == "writes_nothing") return MC_OK;
  std::vector<mc_tensor> inputs(call->inputs, call->inputs + call->input_count);
  std::vector<mc_tensor> outputs(call->outputs, call->outputs + call->output_count);
  DLTensor &x = named(inputs, "V"), &out = named(outputs, "out");
  std::vector<std::int64_t> strides(x.strides, x.strides + x.ndim);
  if (quirk == "overreads") x.byte_offset += 32;
  if (quirk == "overruns") out.byte_offset += 32;
  if (quirk == "scribbles") out = x;
  if (quirk == "narrow_strides") {
    for (std::int64_t& stride : strides) stride = static_cast<std::int32_t>(stride);
    x.strides = strides.data();
  }
  mc_call wrong = *call;
  wrong.inputs = inputs.data(), wrong.outputs = outputs.data();
  const mc_status status = wrapped->run(context, &wrong, why);
  // A second call puts the results right, so that only a guard can tell.
  return status != MC_OK || quirk == "narrow_strides" ? status : wrapped->run(context, call, why);
}

}  // namespace

const mc_backend* mambacheck_backend(uint32_t host_abi_version, mc_message* why) {
  void* entry = dlsym(dlopen(std::getenv("WRAPPED"), RTLD_NOW), "mambacheck_backend");
  wrapped = reinterpret_cast<decltype(&mambacheck_backend)>(entry)(host_abi_version, why);
  if (wrapped == nullptr) return nullptr;
  static mc_backend backend = *wrapped;
  backend.run = run;
  return &backend;
}
