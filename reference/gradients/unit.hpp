// One head of one sequence in a backward pass: what it reads, and its shares of the gradients. In
// Mamba-1 each channel is a head.
#pragma once

#include "core/gradients.hpp"
#include "reference/arithmetic.hpp"
#include "reference/fields.hpp"

namespace mambacheck::reference {

template <class Real>
class Unit {
 public:
  using Vector = std::vector<Real>;

  Unit(const Layout& layout, const Fields<Real>& inputs, Arithmetic<Real>& arithmetic,
       const Sizes& sizes, Sequence sequence, Index number, Index head)
      : sequence(sequence),
        number(number),
        head(head),
        layout_(layout),
        inputs_(inputs),
        a_(arithmetic),
        s_(sizes) {}

  const Sequence sequence;
  const Index number, head;  // of the sequence, and in it

  // This unit's part of an input, [tokens, ranks, channels]. Without a token axis it has one token.
  // It is empty if the case has no such input.
  [[nodiscard]] Vector read(std::string_view name) const {
    const auto found = inputs_.find(name);
    if (found == inputs_.end()) return {};
    Vector values;
    for_each_index(part_of(name), [&](Index at) { values.push_back(found->second[at]); });
    return values;
  }

  // The same, for an input that a kernel narrows to its own type.
  [[nodiscard]] Vector narrowed(std::string_view name) const {
    Vector values = read(name);
    a_.cast(values);
    return values;
  }

  // The gradient on a final state; zeros if there is none.
  [[nodiscard]] Vector upstream(std::string_view state, Index size) const {
    return s_.state_gradients ? read(gradient_name(state)) : Vector(size);
  }

  // Adds to the gradient of what read() gives for that name.
  void give(std::string_view input, Vector values) {
    a_.store(values, s_.H * s_.sequences());
    hand_back(input, std::move(values));
  }

  // The same without rounding, for the gradient of a state.
  void hand_back(std::string_view input, Vector values) {
    shares_.emplace_back(gradient_name(input), std::move(values));
  }

  void add_shares(Fields<Real>& results) const {
    for (const auto& [name, values] : shares_) {
      for_each_index(part_of(name), [to = results.at(name).data(), from = values.data()](
                                        Index at) mutable { to[at] += *from++; });
    }
  }

 private:
  struct Run {
    Index count = 1, stride = 0;
  };
  struct Part {
    Index start = 0;
    std::array<Run, 4> runs;  // tokens, ranks, and up to two axes of channels
  };

  [[nodiscard]] Part part_of(std::string_view name) const {
    const std::vector<Axis>& axes = std::ranges::find(layout_, name, &TensorSpec::name)->axes;
    Part part;
    Index stride = 1, channels = 3;
    for (auto axis = axes.rbegin(); axis != axes.rend(); stride *= axis->size, ++axis) {
      if (axis->label == "b") {
        part.start += sequence.row * stride;
      } else if (axis->label == "n") {
        part.start += number * stride;
      } else if (axis->label == "H" || axis->label == "E" || axis->label == "G") {
        part.start += head / (s_.H / axis->size) * stride;
      } else if (axis->label == "T") {
        part.start += sequence.begin * stride;
        part.runs[0] = {sequence.length(), stride};
      } else {
        part.runs.at(axis->label == "R" ? 1 : channels--) = {axis->size, stride};
      }
    }
    return part;
  }

  template <class Visit>
  static void for_each_index(const Part& part, Visit visit) {
    const auto& [tokens, ranks, outer, inner] = part.runs;
    for (Index t = 0; t < tokens.count; ++t) {
      for (Index r = 0; r < ranks.count; ++r) {
        for (Index o = 0; o < outer.count; ++o) {
          const Index row = part.start + t * tokens.stride + r * ranks.stride + o * outer.stride;
          for (Index i = 0; i < inner.count; ++i) visit(row + i * inner.stride);
        }
      }
    }
  }

  const Layout& layout_;
  const Fields<Real>& inputs_;
  Arithmetic<Real>& a_;
  const Sizes& s_;
  std::vector<std::pair<std::string, Vector>> shares_;
};

// Calls differentiate(unit) for each, and adds up their shares in one order on any number of
// threads. Only a few units are held at a time.
template <class Real, class Differentiate>
Fields<Real> sum_over_units(const Case& problem, const Fields<Real>& inputs,
                            Arithmetic<Real>& arithmetic, Differentiate differentiate) {
  const Sizes& s = problem.sizes;
  const Layout layout = problem.layout();
  const std::vector<Sequence> sequences = problem.sequences();
  Fields<Real> results = zero_results<Real>(problem);
  const Index count = s.sequences() * s.H, at_once = thread_count();
  for (Index first = 0; first < count; first += at_once) {
    std::vector<Unit<Real>> units;
    for (Index i = first; i < std::min(first + at_once, count); ++i)
      units.emplace_back(layout, inputs, arithmetic, s, sequences[i / s.H], i / s.H, i % s.H);
    compute_each<Real>(std::ssize(units), [&](Index i) { differentiate(units[i]); });
    for (const Unit<Real>& unit : units) unit.add_shares(results);
  }
  // A parameter that was narrowed for the forward pass gets a narrow gradient.
  for (const TensorSpec& spec : layout) {
    if (spec.role == Role::output && !spec.axis("T")) arithmetic.store(results.at(spec.name));
  }
  return results;
}

}  // namespace mambacheck::reference
