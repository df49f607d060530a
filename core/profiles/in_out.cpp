#include "core/profiles/in_out.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"

namespace mambacheck {
namespace {

enum class Form : std::uint8_t { same, transposed, no_middle_axis, no_batch_axis };

struct Entry {
  std::string_view usual, name, axes;
  Form form;
  bool required = true;
};

constexpr auto kEntries = std::to_array<Entry>({
    {"in_proj.weight", "inProj", "[d, 2E]", Form::transposed},
    {"conv1d.weight", "convW", "[E, K]", Form::no_middle_axis},
    {"conv1d.bias", "convB", "[E]", Form::same, false},
    {"x_proj.weight", "xProj", "[E, dt_rank + 2N]", Form::transposed},
    {"dt_proj.weight", "dtProj", "[dt_rank, E]", Form::transposed},
    {"dt_proj.bias", "dtBias", "[E]", Form::same},
    {"A_log", "Alog", "[E, N]", Form::same},
    {"D", "Dskip", "[E]", Form::same, false},
    {"out_proj.weight", "outProj", "[E, d]", Form::transposed},
    {"input", "input", "[T, d]", Form::no_batch_axis},
    {"out", "out", "[T, d]", Form::no_batch_axis, false},
    {"initial_state", "initial_state", "[E, N]", Form::no_batch_axis, false},
    {"last_state", "last_state", "[E, N]", Form::no_batch_axis, false},
    {"initial_conv", "initial_conv", "[E, K-1]", Form::no_batch_axis, false},
    {"final_conv", "final_conv", "[E, K-1]", Form::no_batch_axis, false},
});

const Entry* entry_of(std::string_view usual) {
  const auto* entry = std::ranges::find_if(kEntries, [&](const Entry& each) {
    return usual == each.usual || usual.starts_with(std::string(each.usual) + '.');
  });
  return entry == kEntries.end() ? nullptr : entry;
}

// From the usual axes to this layout's.
template <class Axes>
Axes rearranged(Axes axes, Form form) {
  if (form == Form::transposed) std::ranges::reverse(axes);
  if (form == Form::no_middle_axis) axes.erase(axes.begin() + 1);
  if (form == Form::no_batch_axis) axes.erase(axes.begin());
  return axes;
}

Tensor transposed(const Tensor& matrix) {
  const Index rows = matrix.shape()[0], columns = matrix.shape()[1];
  return transformed(matrix.reshaped({columns, rows}),
                     [&](Index i, double) { return matrix.at(i % rows * columns + i / rows); });
}

// A square weight in the wrong order cannot be noticed, but any other can.
void check_weights(const Tensors& t) {
  const Index d = t.at("input").shape()[1], E = t.at("Alog").shape()[0],
              N = t.at("Alog").shape()[1], rank = t.at("dtProj").shape()[0];
  const std::map<std::string_view, Shape> shapes = {{"inProj", {d, 2 * E}},
                                                    {"convW", {E, t.at("convW").shape()[1]}},
                                                    {"convB", {E}},
                                                    {"dtProj", {rank, E}},
                                                    {"xProj", {E, rank + 2 * N}},
                                                    {"dtBias", {E}},
                                                    {"Dskip", {E}},
                                                    {"outProj", {E, d}}};
  for (const auto& [name, shape] : shapes) {
    const auto found = t.find(name);
    if (found == t.end() || found->second.shape() == shape) continue;
    throw InputError("tensor '{}' has shape {}; expected {}, with d = {}, E = {} and N = {}", name,
                     to_string(found->second.shape()),
                     std::ranges::find(kEntries, name, &Entry::name)->axes, d, E, N);
  }
}

}  // namespace

bool is_in_out(const Tensors& tensors) {
  return std::ranges::any_of(kEntries, [&](const Entry& entry) {
    return entry.name != entry.usual && entry.required && tensors.contains(entry.name);
  });
}

Tensors from_in_out(Tensors tensors) {
  for (const Entry& entry : kEntries) {
    if (entry.name != entry.usual && tensors.contains(entry.usual)) {
      throw InputError(
          "tensor '{}' is of the usual layout, and others of the layout {}; expected '{}'",
          entry.usual, kInOutLayout, entry.name);
    }
    if (!entry.required && !tensors.contains(entry.name)) continue;
    shape_of(tensors, entry.name, std::ranges::count(entry.axes, ',') + 1, entry.axes);
    const DType type = tensors.find(entry.name)->second.type();
    if (!is_float(type)) {
      throw InputError("tensor '{}' is of {}; expected F64, F32, F16 or BF16", entry.name,
                       info(type).name);
    }
  }
  check_weights(tensors);

  for (const Entry& entry : kEntries) {
    auto found = tensors.extract(std::string(entry.name));
    if (!found) continue;
    Tensor& tensor = found.mapped();
    const Shape shape = tensor.shape();
    if (entry.form == Form::transposed) tensor = transposed(tensor);
    if (entry.form == Form::no_middle_axis) tensor = tensor.reshaped({shape[0], 1, shape[1]});
    if (entry.form == Form::no_batch_axis) tensor = tensor.reshaped({1, shape[0], shape[1]});
    tensors.emplace(entry.usual, tensor);
  }
  return tensors;
}

void require_in_out(const Case& problem) {
  const Sizes& s = problem.sizes;
  const auto refuse = [](std::string_view what) {
    throw InputError("the layout {} {}; --layout usual does not", kInOutLayout, what);
  };
  if (problem.op != MC_LAYER || !problem.profile->has(kDiagonalDecay))
    refuse("needs a mamba1 layer");
  if (s.b > 1 || s.members > 0) refuse("needs one sequence, not a batch or a packed row");
  if (s.linear_bias) refuse("lacks the biases of in_proj and out_proj");
  if (s.gradients) refuse("lacks gradients");
}

Tensors to_in_out(const Tensors& tensors) {
  Tensors result;
  for (const auto& [name, tensor] : tensors) {
    const Entry* entry = entry_of(name);
    if (entry == nullptr) {
      result.emplace(name, tensor);
    } else {
      result.emplace(std::string(entry->name).append(name, entry->usual.size()),
                     entry->form == Form::transposed
                         ? transposed(tensor)
                         : tensor.reshaped(rearranged(tensor.shape(), entry->form)));
    }
  }
  return result;
}

TensorSpec to_in_out(TensorSpec spec) {
  if (const Entry* entry = entry_of(spec.name)) {
    spec.name = entry->name;
    spec.axes = rearranged(spec.axes, entry->form);
    spec.blocks.clear();
  }
  return spec;
}

}  // namespace mambacheck
