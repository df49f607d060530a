// Mutants behind the C ABI, which compute rightly but read or write the wrong memory.
#include <cstdio>
#include <cstring>

#include "backends/plugin.hpp"
#include "fuzz/emulated_backward.hpp"
#include "fuzz/mutants/edits.hpp"

namespace mambacheck {
namespace {

using namespace edits;

struct Access {
  const DLTensor& view;
  const TensorSpec& spec;
  std::size_t axis;
  Index index;

  [[nodiscard]] Index stride() const { return view.strides[axis]; }
  [[nodiscard]] Index offset() const { return index * stride(); }
  [[nodiscard]] bool along(std::string_view label) const { return spec.axes[axis].label == label; }
  [[nodiscard]] Index compact_stride() const {
    return element_count({view.shape + axis + 1, view.shape + view.ndim});
  }
};

struct AddressFault {
  Index (*offset)(const Access&) = [](const Access& a) { return a.offset(); };  // along one axis
  std::uintptr_t alignment = 1;  // that it rounds each pointer down to
  bool (*rejects)(const Access&) = nullptr;
  void (*afterwards)(const mc_call& call) = nullptr;
  bool backward = false;  // it has that pass in place of the forward one
};

class AddressingMutant final : public Backend {
 public:
  explicit AddressingMutant(AddressFault fault)
      : fault_(fault),
        plugin_(backend_of({MC_ABI_VERSION,
                            "addressing",
                            {kDLCPU, 0},
                            this,
                            [](void*, const mc_call*, mc_traits*, mc_message*) { return MC_OK; },
                            enter,
                            fault.backward ? enter : nullptr})) {}

  [[nodiscard]] std::string describe() const override { return plugin_->describe(); }
  Contract supports(const Request& request) override {
    // It runs in this process, which an overrun into the fence would end.
    if (request.placement == Placement::fenced) throw Declined("it is not run in a worker");
    if (fault_.backward && !request.problem.sizes.gradients)
      throw Declined("it has no forward pass");
    return plugin_->supports(request);
  }
  Tensors run(const Request& request) override {
    request_ = &request;
    return plugin_->run(request);
  }

 private:
  static mc_status enter(void* self, const mc_call* call, mc_message* why) {
    return static_cast<AddressingMutant*>(self)->serve(*call, *why);
  }

  [[nodiscard]] std::byte* address(const DLTensor& view, const TensorSpec& spec, Index flat) const {
    Index offset = 0;
    for (std::size_t axis = spec.axes.size(); axis-- > 0; flat /= spec.axes[axis].size)
      offset += fault_.offset({view, spec, axis, flat % spec.axes[axis].size});
    return static_cast<std::byte*>(view.data) -
           reinterpret_cast<std::uintptr_t>(view.data) % fault_.alignment +
           offset * (view.dtype.bits / 8);
  }

  mc_status serve(const mc_call& call, mc_message& why) {
    Case problem = request_->problem;
    const Layout layout = problem.layout();
    for (const TensorSpec& spec : layout) {
      if (spec.is_result() || spec.quantity == Quantity::offsets) continue;
      const DLTensor& view = *mc_find(call.inputs, call.input_count, spec.name.c_str());
      for (std::size_t axis = 0; axis < spec.axes.size(); ++axis) {
        if (fault_.rejects == nullptr || !fault_.rejects({view, spec, axis, 0})) continue;
        std::snprintf(why.text, sizeof why.text, "%s is not contiguous", spec.name.c_str());
        return MC_INVALID;
      }
      Tensor& tensor = problem.inputs.at(spec.name);
      tensor = transformed(
          tensor, [&](Index i, double) { return load(tensor.type(), address(view, spec, i)); });
    }
    const Tensors results = kernel_.run({problem, call.path, request_->with_state});
    for (const TensorSpec& spec : layout) {
      if (!results.contains(spec.name)) continue;
      const DLTensor& view = *mc_find(call.outputs, call.output_count, spec.name.c_str());
      const Tensor& tensor = results.at(spec.name);
      for (Index i = 0, size = tensor.size(); i < size; ++i)
        store(tensor.type(), tensor.at(i), address(view, spec, i));
    }
    if (fault_.afterwards != nullptr) fault_.afterwards(call);
    return MC_OK;
  }

  AddressFault fault_;
  EmulatedBackward kernel_{parse_algorithm("recurrent")};
  std::unique_ptr<Backend> plugin_;
  const Request* request_ = nullptr;
};

Mutant mutant(std::string_view name, AddressFault fault, Targets targets = kAllScans) {
  return Mutant(name, std::move(targets), [=] { return std::make_unique<AddressingMutant>(fault); })
      .under(fault.backward ? "grad-layout" : "layout")
      .live_only();
}

// Sets an element to zero, counted from the view's first.
void clear(const DLTensor& view, Index element) {
  const Index width = view.dtype.bits / 8;
  std::memset(static_cast<std::byte*>(view.data) + element * width, 0, width);
}

void write_whole_tile(const mc_call& call) {
  const DLTensor& out = call.outputs[0].view;
  Index last = 0;
  for (int axis = 0; axis < out.ndim; ++axis) last += (out.shape[axis] - 1) * out.strides[axis];
  if (out.shape[out.ndim - 1] % 64 != 0) clear(out, last + 1);
}

void store_to_source_slot(const mc_call& call) {
  for (const char* name : {"Input_SSM_State", "initial_h", "initial_states", "initial_state"}) {
    if (const DLTensor* state = mc_find(call.inputs, call.input_count, name)) clear(*state, 0);
  }
}

Mutants index_widths() {
  return {
      mutant("token_offset_in_int32", {.offset = [](const Access& a) -> Index {
               return a.along("T") ? static_cast<std::int32_t>(a.offset()) : a.offset();
             }})
          .models("state-spaces/mamba#1015"),
      mutant("token_offset_in_uint32", {.offset = [](const Access& a) -> Index {
               return a.along("T") ? static_cast<std::uint32_t>(a.offset()) : a.offset();
             }}),
      mutant("row_offset_in_int32", {.offset = [](const Access& a) -> Index {
               return a.along("b") ? static_cast<std::int32_t>(a.offset()) : a.offset();
             }},
             kAllScans + kLayers)
          .models("state-spaces/mamba#884"),
      mutant("slot_offset_in_uint32", {.offset = [](const Access& a) -> Index {
               return a.along("n") ? static_cast<std::uint32_t>(a.offset()) : a.offset();
             }})
          .models("vllm-project/vllm#35275"),
      mutant("stride_in_uint32", {.offset = [](const Access& a) -> Index {
               return a.index * static_cast<std::uint32_t>(a.stride());
             }})
          .models("state-spaces/mamba#880"),
  };
}

Mutants layouts() {
  return {
      mutant("strides_ignored",
             {.offset = [](const Access& a) { return a.index * a.compact_stride(); }},
             kAllScans + kLayers),
      mutant("last_stride_taken_as_1", {.offset =
                                            [](const Access& a) {
                                              return a.axis + 1 == a.spec.axes.size() ? a.index
                                                                                      : a.offset();
                                            }}),
      mutant("alignment_assumed", {.alignment = 16}).models("state-spaces/mamba#886"),
      mutant("alignment_assumed_in_backward", {.alignment = 16, .backward = true})
          .models("state-spaces/mamba#886"),
      mutant("upstream_taken_as_compact", {.offset =
                                               [](const Access& a) {
                                                 return a.spec.quantity == Quantity::upstream
                                                            ? a.index * a.compact_stride()
                                                            : a.offset();
                                               },
                                           .backward = true}),
      mutant("stride_of_length_1_trusted", {.rejects =
                                                [](const Access& a) {
                                                  return a.view.shape[a.axis] == 1 &&
                                                         a.stride() == 2 * a.compact_stride() + 1;
                                                }})
          .models("state-spaces/mamba#985"),
      mutant("stride_0_taken_as_compact", {.offset =
                                               [](const Access& a) {
                                                 return a.stride() == 0
                                                            ? a.index * a.compact_stride()
                                                            : a.offset();
                                               }}),
      mutant("stride_0_rejected",
             {.rejects = [](const Access& a) { return a.along("b") && a.stride() == 0; }}),
      mutant("input_used_as_scratch",
             {.afterwards = [](const mc_call& call) { clear(call.inputs[0].view, 0); }})
          .under("reference"),
  };
}

}  // namespace

void add_addressing_mutants(Mutants& all) {
  add_class(all, "index width", index_widths());
  add_class(all, "layout", layouts());
  add_class(all, "tile against dimension",
            {mutant("whole_tile_written", {.afterwards = write_whole_tile})
                 .models("state-spaces/mamba#1024")
                 .under("reference")});
  add_class(all, "tails and short inputs",
            {mutant("token_before_the_first_written",
                    {.afterwards = [](const mc_call& call) { clear(call.outputs[0].view, -1); }})
                 .under("reference")});
  add_class(all, "slots and padding",
            {mutant("state_stored_to_its_source", {.afterwards = store_to_source_slot})
                 .models("vllm-project/vllm#56196")
                 .under("reference")});
}

}  // namespace mambacheck
