// A case's tensors as numbers of any type, and the slices of them that belong to one head.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "core/case.hpp"

namespace mambacheck::reference {

template <class Real>
using Fields = std::map<std::string, std::vector<Real>, std::less<>>;

template <class Real>
Fields<Real> to_fields(const Tensors& tensors) {
  Fields<Real> fields;
  for (const auto& [name, tensor] : tensors) {
    std::vector<double> values = tensor.values();
    if constexpr (std::is_same_v<Real, double>) {
      fields[name] = std::move(values);
    } else {
      fields[name].assign(values.begin(), values.end());
    }
  }
  return fields;
}

template <class Real>
Fields<Real> zero_results(const Case& problem, std::string_view except = {}) {
  Fields<Real> results;
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.is_result() && spec.name != except)
      results[spec.name].resize(element_count(spec.shape()));
  }
  return results;
}

// Stands in for a sequence, to gather a parameter that is the same for every token.
inline constexpr Sequence kOnce = {0, 0, 1};

// One head's rows lie far apart, where the hardware does not see them coming.
inline constexpr Index kTokensAhead = 4;

template <class Real>
void prefetch(const Real* row, Index count) {
  for (Index i = 0; i < count; i += std::max<Index>(64 / sizeof(Real), 1))
    __builtin_prefetch(row + i);
}

// A strided view. A missing axis has stride 0.
template <class Real>
struct Rows {
  const Real* data = nullptr;
  Index batch = 0, token = 0, head = 0, rank = 0, channel = 0;

  explicit operator bool() const { return data != nullptr; }

  // A compact copy, [tokens, ranks, channels].
  [[nodiscard]] std::vector<Real> gather(const Sequence& sequence, Index h, Index ranks,
                                         Index channels) const {
    const Real* start = data + sequence.row * batch + sequence.begin * token + h * head;
    if (channel == 1 && token == ranks * channels && (ranks == 1 || rank == channels))
      return {start, start + sequence.length() * token};
    std::vector<Real> values;
    values.reserve(sequence.length() * ranks * channels);
    for (Index t = sequence.begin; t < sequence.end; ++t) {
      for (Index r = 0; r < ranks; ++r) {
        const Real* from = start + (t - sequence.begin) * token + r * rank;
        if (channel == 1) {
          if (t + kTokensAhead < sequence.end) prefetch(from + kTokensAhead * token, channels);
          values.insert(values.end(), from, from + channels);
        } else {
          for (Index c = 0; c < channels; ++c) values.push_back(from[c * channel]);
        }
      }
    }
    return values;
  }
};

// A view of an input by the labels of its axes; a null one if the case has no such input.
template <class Real>
Rows<Real> rows_of(const Layout& layout, const Fields<Real>& inputs, std::string_view name) {
  Rows<Real> rows;
  for (const TensorSpec& spec : layout) {
    if (spec.name != name) continue;
    rows.data = inputs.at(spec.name).data();
    Index stride = 1;
    for (auto axis = spec.axes.rbegin(); axis != spec.axes.rend(); stride *= axis->size, ++axis) {
      const std::string_view label = axis->label;
      Index& to = label == "b" || label == "n"   ? rows.batch
                  : label == "T"                 ? rows.token
                  : label == "H" || label == "G" ? rows.head
                  : label == "R"                 ? rows.rank
                                                 : rows.channel;
      to = axis->size == 1 ? 0 : stride;
    }
  }
  return rows;
}

}  // namespace mambacheck::reference
