#include "backends/plugin.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <utility>

#include "backends/installation.hpp"
#include "backends/staging.hpp"
#include "backends/timed.hpp"
#include "core/error.hpp"

namespace mambacheck {
namespace {

std::string text_of(const mc_message& message) {
  const std::string text(message.text, strnlen(message.text, sizeof message.text));
  return text.empty() ? "no reason given" : text;
}

void require_ok(mc_status status, const mc_message& why) {
  if (status == MC_UNSUPPORTED) throw Declined(text_of(why));
  if (status != MC_OK) throw BackendFailure("the implementation reported: " + text_of(why));
}

struct Argument {
  std::string name;
  Arrangement arrangement;
  Quantity quantity;
  std::vector<std::pair<std::size_t, Index>> stretched = {};  // axes of stride 0, and their lengths
  StagingBuffer* staging = nullptr;
  void* buffer = nullptr;
};

bool has_equal_rows(const TensorSpec& spec, const Case& problem) {
  if (spec.axis("b") != 0) return false;
  const std::span<const std::byte> all = problem.inputs.at(spec.name).bytes();
  return std::equal(all.begin() + all.size() / problem.sizes.b, all.end(), all.begin());
}

// Where rows have stride 0, the others' places hold NaN, for a kernel that reads them anyway.
Tensor contents(const Argument& input, const Case& problem) {
  const Tensor& given = problem.inputs.at(input.name);
  if (input.stretched.empty() || input.stretched.front().first != 0) return given;
  return transformed(given, [row = given.size() / problem.sizes.b](Index i, double value) {
    return i < row ? value : std::numeric_limits<double>::quiet_NaN();
  });
}

// The tensors of one call.
class Call {
 public:
  Call(const Request& request, const Contract& contract, Index opaque_bytes) : request_(request) {
    const Case& problem = request.problem;
    for (const TensorSpec& spec : problem.layout()) {
      if (spec.role == Role::final_state && (!request.with_state || opaque_bytes > 0)) continue;
      const DType type =
          spec.is_result() ? spec.type(contract) : problem.inputs.at(spec.name).type();
      (spec.is_result() ? outputs : inputs)
          .push_back({spec.name, {spec, type, request.placement}, spec.quantity});
      if (request.placement == Placement::broadcast && !spec.is_result() &&
          has_equal_rows(spec, problem))
        inputs.back().stretched.emplace_back(0, problem.sizes.b);
      if (spec.quantity == Quantity::angle_logit && problem.sizes.shared_angles &&
          !spec.is_result())
        inputs.back().stretched.emplace_back(2, problem.sizes.H);
    }
    const auto opaque = [](Index bytes) {
      const TensorSpec spec{kOpaqueState, Role::input, Quantity::state, {{"bytes", bytes}}};
      return Argument{spec.name, {spec, DType::u8, Placement::compact}, spec.quantity};
    };
    if (problem.inputs.contains(kOpaqueState))
      inputs.push_back(opaque(problem.inputs.at(kOpaqueState).size()));
    if (request.with_state && opaque_bytes > 0 && !problem.sizes.gradients)
      outputs.push_back(opaque(opaque_bytes));
  }

  // Valid while this object is unchanged.
  const mc_call& abi(DLDevice device, void* stream) {
    const Case& problem = request_.problem;
    for (Argument& input : inputs) {
      for (const auto& [axis, length] : input.stretched) input.arrangement.broadcast(axis, length);
      views_.push_back({input.name.c_str(), input.arrangement.view(input.buffer, device)});
    }
    for (Argument& output : outputs) {
      views_.push_back({output.name.c_str(), output.arrangement.view(output.buffer, device)});
    }
    profile_ = problem.profile->name;
    call_ = {profile_.c_str(), problem.op,    request_.path,  problem.precision,
             problem.eps,      views_.data(), inputs.size(),  views_.data() + inputs.size(),
             outputs.size(),   stream,        problem.sizes.G};
    return call_;
  }

  std::vector<Argument> inputs, outputs;

 private:
  const Request& request_;
  std::vector<mc_tensor> views_;
  std::string profile_;
  mc_call call_{};
};

class Plugin final : public Backend, public Timed {
 public:
  Plugin(const mc_backend& backend, std::unique_ptr<Memory> memory, bool reentrant)
      : backend_(backend), memory_(std::move(memory)), reentrant_(reentrant) {}

  [[nodiscard]] std::string describe() const override { return backend_.name; }

  // A CUDA context is bound to the thread that opened it.
  [[nodiscard]] std::unique_ptr<Backend> copy() const override {
    if (!reentrant_ || backend_.device.device_type != kDLCPU) return nullptr;
    return backend_of(backend_, reentrant_);
  }

  [[nodiscard]] Duration last_call() const override { return last_call_; }

  Contract supports(const Request& request) override { return declaration(request).contract; }

  Tensors run(const Request& request) override {
    const auto [contract, opaque_bytes] = declaration(request);
    Call call(request, contract, opaque_bytes);
    for (Argument& input : call.inputs) {
      input.staging = &inputs_.try_emplace(input.name, *memory_, input.name).first->second;
      input.buffer = input.staging->hold(input.arrangement, contents(input, request.problem));
    }
    for (Argument& output : call.outputs) {
      const auto twin = std::ranges::find(call.inputs, output.quantity, &Argument::quantity);
      if (request.placement == Placement::in_place && twin != call.inputs.end() &&
          twin->arrangement == output.arrangement) {
        output.staging = std::exchange(twin->staging, nullptr);
        output.buffer = twin->buffer;
      } else {
        output.staging = &outputs_.try_emplace(output.name, *memory_, output.name).first->second;
        output.buffer = output.staging->poisoned(output.arrangement);
      }
    }

    try {
      mc_message why{};
      const auto pass = request.problem.sizes.gradients ? backend_.backward : backend_.run;
      const mc_call& abi = call.abi(backend_.device, memory_->stream());
      memory_->wait();
      const auto start = std::chrono::steady_clock::now();
      require_ok(pass(backend_.context, &abi, &why), why);
      memory_->wait();
      last_call_ = std::chrono::steady_clock::now() - start;
      Tensors results;
      for (const Argument& output : call.outputs)
        results.emplace(output.name, output.staging->fetch());
      for (const Argument& input : call.inputs) {
        if (input.staging != nullptr) input.staging->check_unchanged();
      }
      return results;
    } catch (...) {
      inputs_.clear();  // it may have changed any of them
      throw;
    }
  }

 private:
  struct Declaration {
    Contract contract;
    Index opaque_bytes;
  };

  // All that supports() can see of a call on compact tensors.
  using Question = std::tuple<const Profile*, Op, Precision, Sizes, double, Path, bool,
                              std::vector<std::pair<DType, Index>>>;

  // Steps ask the same many thousand times.
  Declaration declaration(const Request& request) {
    if (request.placement != Placement::compact) return ask(request);
    const Case& c = request.problem;
    Question question{c.profile, c.op,         c.precision,        c.sizes,
                      c.eps,     request.path, request.with_state, {}};
    for (const auto& input : c.inputs)
      std::get<7>(question).emplace_back(input.second.type(), input.second.size());
    if (!last_answer_ || last_answer_->first != question)
      last_answer_ = {std::move(question), ask(request)};
    return last_answer_->second;
  }

  [[nodiscard]] Declaration ask(const Request& request) const {
    if (request.problem.sizes.gradients && backend_.backward == nullptr)
      throw Declined(kNoBackward);
    Contract contract = default_contract(request.problem.precision);
    Call call(request, contract, 0);
    mc_traits traits{static_cast<const mc_contract&>(contract), 0};
    mc_message why{};
    require_ok(backend_.supports(backend_.context, &call.abi(backend_.device, memory_->stream()),
                                 &traits, &why),
               why);
    static_cast<mc_contract&>(contract) = traits.contract;
    try {
      validate(contract);
    } catch (const InputError& error) {
      throw BackendFailure(error.what());
    }
    return {contract, traits.opaque_state_bytes};
  }

  mc_backend backend_;
  std::unique_ptr<Memory> memory_;
  bool reentrant_;
  std::map<std::string, StagingBuffer> inputs_, outputs_;
  std::optional<std::pair<Question, Declaration>> last_answer_;
  Duration last_call_{};
};

std::filesystem::path built_in_path(std::string_view name) {
  return library_folder() / fmt::format("libmambacheck_{}.so", name);
}

// The library stays loaded: threads that it started may outlive its last call.
const mc_backend& open_plugin(const std::filesystem::path& path, bool built_in) {
  if (!std::filesystem::is_regular_file(path)) {
    if (built_in) throw Declined("these kernels are not part of this build");
    throw InputError("no such file; expected cpu, cuda, the path of a plugin, or file.py:object");
  }
  // Between calls, a plugin's idle OpenMP threads would spin on the cores that the references need.
  setenv("OMP_WAIT_POLICY", "passive", 0);
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    if (built_in) throw Declined(dlerror());
    throw InputError("not a plugin: {}", dlerror());
  }
  auto* entry =
      reinterpret_cast<decltype(&mambacheck_backend)>(dlsym(library, "mambacheck_backend"));
  if (entry == nullptr) throw InputError("not a plugin: it does not export mambacheck_backend()");

  mc_message why{};
  const mc_backend* backend = entry(MC_ABI_VERSION, &why);
  if (backend == nullptr) throw Declined(text_of(why));
  if (backend->abi_version < 1 || backend->abi_version > MC_ABI_VERSION) {
    throw InputError("the plugin has ABI version {}; expected 1 to {}", backend->abi_version,
                     MC_ABI_VERSION);
  }
  if (backend->name == nullptr || backend->supports == nullptr || backend->run == nullptr) {
    throw InputError("the plugin's mc_backend lacks a name, supports() or run()");
  }
  return *backend;
}

}  // namespace

std::unique_ptr<Backend> backend_of(const mc_backend& backend, bool reentrant) {
  const DLDevice device = backend.device;
  if (device.device_type != kDLCPU && device.device_type != kDLCUDA) {
    throw InputError("the plugin asks for DLPack device {}; expected kDLCPU or kDLCUDA",
                     static_cast<int>(device.device_type));
  }
  return std::make_unique<Plugin>(
      backend, device.device_type == kDLCPU ? host_memory() : cuda_memory(device.device_id),
      reentrant);
}

std::unique_ptr<Backend> load_backend(const std::string& implementation) {
  return blaming(implementation, [&] {
    const bool built_in = std::ranges::count(kBuiltIn, implementation) > 0;
    const std::filesystem::path path =
        built_in ? built_in_path(implementation) : std::filesystem::path(implementation);
    return backend_of(open_plugin(path, built_in), built_in);
  });
}

}  // namespace mambacheck
