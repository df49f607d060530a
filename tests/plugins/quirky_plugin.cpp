// The example plugin, with one oddity at its ABI. The environment variable QUIRK says which.
#include <dlfcn.h>
#include <mambacheck/abi.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

const mc_backend* wrapped = nullptr;

bool quirk(std::string_view name) {
  const char* chosen = std::getenv("QUIRK");
  return chosen != nullptr && name == chosen;
}

mc_status say(mc_message* why, mc_status status, const char* text) {
  std::snprintf(why->text, sizeof why->text, "%s", text);
  return status;
}

// The call as the example gets it.
class Forwarded {
 public:
  explicit Forwarded(const mc_call& call)
      : call_(call),
        inputs_(call.inputs, call.inputs + call.input_count),
        outputs_(call.outputs, call.outputs + call.output_count) {
    const DLTensor* x = mc_find(call.inputs, call.input_count, "x");
    if (x == nullptr) return;
    shape_ = {x->shape[0], x->shape[2], mc_find(call.inputs, call.input_count, "B")->shape[4],
              x->shape[4]};
    unpack(inputs_, "initial_h", "initial_write");
    unpack(outputs_, "final_h", "final_write");
    if (quirk("stateless") && outputs_.size() == 1) {
      scratch_.resize(state_bytes());
      add_states(outputs_, scratch_.data(), "final_h", "final_write");
    }
    for (auto* tensors : {&inputs_, &outputs_}) {
      for (mc_tensor& tensor : *tensors) {
        if (quirk("ignores_strides")) tensor.view.strides = nullptr;
      }
    }
  }

  [[nodiscard]] std::int64_t state_bytes() const {
    return 16 * shape_[0] * shape_[1] * shape_[2] * shape_[3];
  }

  const mc_call* get() {
    call_.inputs = inputs_.data(), call_.input_count = inputs_.size();
    call_.outputs = outputs_.data(), call_.output_count = outputs_.size();
    return &call_;
  }

 private:
  void add_states(std::vector<mc_tensor>& tensors, char* memory, const char* h, const char* write) {
    DLTensor view = {memory, {kDLCPU, 0}, 4, {kDLFloat, 64, 1}, shape_.data(), nullptr, 0};
    tensors.push_back({h, view});
    view.byte_offset = state_bytes() / 2;
    tensors.push_back({write, view});
  }

  void unpack(std::vector<mc_tensor>& tensors, const char* h, const char* write) {
    if (std::string_view(tensors.back().name) != "opaque_state") return;
    auto* memory = static_cast<char*>(tensors.back().view.data);
    tensors.pop_back();
    add_states(tensors, memory, h, write);
  }

  mc_call call_;
  std::vector<mc_tensor> inputs_, outputs_;
  std::array<std::int64_t, 4> shape_ = {};
  std::vector<char> scratch_;
};

mc_status supports(void* context, const mc_call* call, mc_traits* traits, mc_message* why) {
  if (quirk("declines")) return say(why, MC_UNSUPPORTED, "not today");
  if (quirk("stateless") && call->output_count > 1)
    return say(why, MC_UNSUPPORTED, "keeps no state");
  Forwarded forwarded(*call);
  if (quirk("opaque")) traits->opaque_state_bytes = forwarded.state_bytes();
  if (quirk("absurd_contract")) traits->contract.operand_roundoff = 0.5;
  return wrapped->supports(context, forwarded.get(), traits, why);
}

double* end_of(const DLTensor& compact) {
  std::int64_t count = 1;
  for (int axis = 0; axis < compact.ndim; ++axis) count *= compact.shape[axis];
  return static_cast<double*>(compact.data) + count;
}

mc_status run(void* context, const mc_call* call, mc_message* why) {
  if (quirk("errs")) return say(why, MC_FAILED, "out of \033[31mluck");
  if (quirk("writes_nothing")) return MC_OK;
  if (quirk("overreads"))
    static_cast<void>(*static_cast<volatile double*>(end_of(call->inputs[0].view) + 1));
  if (quirk("overruns")) *end_of(call->outputs[0].view) = 0;
  if (quirk("scribbles")) end_of(call->inputs[0].view)[-1] = 0;
  return wrapped->run(context, Forwarded(*call).get(), why);
}

}  // namespace

const mc_backend* mambacheck_backend(uint32_t host_abi_version, mc_message* why) {
  if (quirk("unavailable")) {
    say(why, MC_UNSUPPORTED, "needs an abacus");
    return nullptr;
  }
  void* entry = dlsym(dlopen(WRAPPED_PLUGIN, RTLD_NOW), "mambacheck_backend");
  wrapped = reinterpret_cast<decltype(&mambacheck_backend)>(entry)(host_abi_version, why);
  static const mc_backend backend = {quirk("future_abi") ? 99U : MC_ABI_VERSION,
                                     "quirky",
                                     {kDLCPU, 0},
                                     nullptr,
                                     supports,
                                     run,
                                     nullptr};
  return &backend;
}
