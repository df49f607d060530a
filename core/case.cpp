#include "core/case.hpp"

#include <cmath>

#include "core/error.hpp"
#include "core/gradients.hpp"
#include "core/text.hpp"

namespace mambacheck {
namespace {

constexpr const char* kOffsets = "cu_seqlens";

std::string describe(const std::vector<Axis>& axes) {
  std::vector<std::string> parts;
  parts.reserve(axes.size());
  for (const Axis& axis : axes) parts.push_back(fmt::format("{}={}", axis.label, axis.size));
  return fmt::format("[{}]", join(parts));
}

void check_form(const TensorSpec& spec, const Tensor& tensor) {
  const DType type = tensor.type();
  const bool integer = spec.quantity == Quantity::offsets;
  if (integer ? type != DType::i32 && type != DType::i64 : !is_float(type)) {
    throw InputError("tensor '{}' is of {}; expected {}", spec.name, info(type).name,
                     integer ? "I32 or I64" : "F64, F32, F16 or BF16");
  }
  if (tensor.shape() != spec.shape()) {
    throw InputError("tensor '{}' has shape {}; expected {}", spec.name, to_string(tensor.shape()),
                     describe(spec.axes));
  }
}

// What the value should have been, or null if it is in the model's domain.
const char* violated_domain(Quantity quantity, double value) {
  if (!std::isfinite(value)) return "a finite number";
  if (quantity == Quantity::log_decay && value > 0) return "a log-decay, at most 0";
  if (quantity == Quantity::rate && value > 0) return "a decay rate, at most 0";
  if (quantity == Quantity::step && value < 0) return "a step size, at least 0";
  if (quantity == Quantity::mix && (value < 0 || value > 1)) return "a weight from 0 to 1";
  return nullptr;
}

void check_values(const TensorSpec& spec, const Tensor& tensor) {
  for (Index i = 0, size = tensor.size(); i < size; ++i) {
    if (const char* expected = violated_domain(spec.quantity, tensor.at(i))) {
      throw InputError("tensor {} is {}; expected {}", spec.place(i), tensor.at(i), expected);
    }
  }
}

void check_offsets(const Tensor& offsets, Index tokens) {
  for (Index i = 0, last = offsets.size() - 1; i <= last; ++i) {
    const double at = offsets.at(i);
    if ((i == 0 ? at != 0 : at < offsets.at(i - 1)) || (i == last && at != tokens)) {
      throw InputError(
          "tensor {}[{}] is {}; expected offsets that start at 0, never fall, and end at T = {}",
          kOffsets, i, at, tokens);
    }
  }
}

Layout layout_of(const Profile& profile, Op op, const Sizes& sizes) {
  Layout all = profile.layout(op, sizes);
  if (sizes.gradients) all = backward_layout(all, sizes);
  if (sizes.members > 0) {
    all.push_back({kOffsets, Role::input, Quantity::offsets, {{"n+1", sizes.members + 1}}});
  }
  return all;
}

Case cut(const Case& whole, std::string_view label, Index begin, Index end) {
  Case part = whole;
  for (const TensorSpec& spec : whole.layout()) {
    const auto axis = spec.axis(label);
    if (axis && !spec.is_result()) {
      part.inputs.at(spec.name) = whole.inputs.at(spec.name).slice(*axis, begin, end);
    }
  }
  return part;
}

}  // namespace

Layout Case::layout() const { return layout_of(*profile, op, sizes); }

std::vector<Sequence> Case::sequences() const {
  std::vector<Sequence> all;
  for (Index i = 0; i < sizes.sequences(); ++i) {
    if (sizes.members == 0) {
      all.push_back({i, 0, sizes.T});
    } else {
      const Tensor& offsets = inputs.at(kOffsets);
      all.push_back({0, static_cast<Index>(offsets.at(i)), static_cast<Index>(offsets.at(i + 1))});
    }
  }
  return all;
}

Case Case::tokens(Index begin, Index end) const {
  Case part = cut(*this, "T", begin, end);
  part.sizes.T = end - begin;
  return part;
}

Case Case::row(Index index) const {
  Case part = cut(cut(*this, "b", index, index + 1), "n", index, index + 1);
  part.sizes.b = 1;
  return part;
}

Case Case::member(Index index) const {
  const Tensor& offsets = inputs.at(kOffsets);
  Case part = cut(*this, "n", index, index + 1);
  part.sizes.members = 0;
  part.inputs.erase(kOffsets);
  return part.tokens(static_cast<Index>(offsets.at(index)),
                     static_cast<Index>(offsets.at(index + 1)));
}

Case Case::forward() const {
  Case part = *this;
  for (const TensorSpec& spec : layout()) {
    if (spec.quantity == Quantity::upstream) part.inputs.erase(spec.name);
  }
  part.sizes.gradients = part.sizes.state_gradients = part.sizes.summed_angle_gradient = false;
  return part;
}

std::vector<Case> Case::passes() const {
  if (!sizes.gradients) return {*this};
  return {forward(), *this};
}

void validate(const Profile& profile, Op op, const Sizes& s) {
  constexpr Index kMaxWidth = 1 << 20;  // keeps the products of three widths from overflowing
  const std::initializer_list<Axis> widths = {
      {"b", s.b},
      {"H", s.H},
      {"G", s.G},
      {"N", s.N},
      {"P", s.P},
      {"R", s.R},
      {"d", op == MC_LAYER ? s.d : 1},
      {"K", op == MC_LAYER && profile.has(kConvolution) ? s.K : 1},
      {"r", op == MC_LAYER && profile.has(kDiagonalDecay) ? s.step_rank : 1}};
  for (const Axis& width : widths) {
    if (width.size < 1 || width.size > kMaxWidth) {
      throw InputError("size {} is {}; expected 1 to {}", width.label, width.size, kMaxWidth);
    }
  }
  if (s.T < 0 || s.S < 0 || s.members < 0 || s.members >= kMaxElements) {
    throw InputError("sizes T, S and n must be from 0 to {}", kMaxElements);
  }
  if (s.gradients && op != MC_SCAN) throw InputError("only a scan's gradients can be judged");
  if (s.H % s.G != 0) throw InputError("size G is {}; expected a divisor of H = {}", s.G, s.H);
  if (s.members > 0 && s.b != 1) {
    throw InputError("tensor '{}' packs sequences in one row; expected b = 1, not {}", kOffsets,
                     s.b);
  }
  for (const TensorSpec& spec : layout_of(profile, op, s)) {
    if (element_count(spec.shape()) > kMaxElements) {
      throw InputError("tensor '{}' {} is too large; the limit is 2^33 elements", spec.name,
                       describe(spec.axes));
    }
  }
}

SortedTensors sort_tensors(const Profile& profile, Op op, Tensors tensors, Index groups) {
  Sizes sizes = profile.measure(op, tensors, groups);
  if (tensors.contains(kOffsets)) {
    sizes.members = shape_of(tensors, kOffsets, 1, "[n+1]")[0] - 1;
    if (sizes.members < 1) throw InputError("tensor '{}' needs at least two offsets", kOffsets);
  }
  validate(profile, op, sizes);

  const Layout forward = profile.layout(op, sizes);
  if (op == MC_SCAN) measure_gradients(forward, tensors, sizes);

  SortedTensors sorted{{&profile, op, MC_F64, sizes, 0, {}}, {}, {}};
  Layout all = sorted.problem.layout();
  for (const TensorSpec& spec : forward) {
    if (sizes.gradients && spec.is_result()) all.push_back(spec);
  }
  for (const TensorSpec& spec : all) {
    auto found = tensors.extract(spec.name);
    if (!found && spec.is_result()) continue;
    if (!found) {
      throw InputError("tensor '{}' is missing; expected {}{}", spec.name, describe(spec.axes),
                       spec.role == Role::initial_state ? ", as input states come together" : "");
    }
    check_form(spec, found.mapped());
    if (!spec.is_result()) check_values(spec, found.mapped());
    if (spec.quantity == Quantity::offsets) check_offsets(found.mapped(), sizes.T);
    (spec.is_result() ? sorted.results : sorted.problem.inputs).insert(std::move(found));
  }
  for (const auto& item : tensors) sorted.unused.push_back(item.first);
  return sorted;
}

}  // namespace mambacheck
