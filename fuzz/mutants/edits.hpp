// What mutants are made of.
#pragma once

#include "fuzz/mutants/mutant.hpp"

namespace mambacheck::edits {

inline constexpr Index kChunk = 64;  // of the kernel that a mutant stands for

using Recurrence = reference::Recurrence<double>;
using Solution = reference::Solution<double>;

inline const Targets kAuthorsScan = {{"mamba3", MC_SCAN}};
inline const Targets kAuthorsLayer = {{"mamba3", MC_LAYER}};
inline const Targets kScans = {{"mamba3", MC_SCAN}, {"mamba3-dense", MC_SCAN}};
inline const Targets kLayers = {{"mamba3", MC_LAYER}, {"mamba3-dense", MC_LAYER}};
inline const Targets kMamba1Scan = {{"mamba1", MC_SCAN}}, kMamba1Layer = {{"mamba1", MC_LAYER}};
inline const Targets kMamba2Scan = {{"mamba2", MC_SCAN}}, kMamba2Layer = {{"mamba2", MC_LAYER}};
inline const Targets kMixerScans = {{"mamba1", MC_SCAN}, {"mamba2", MC_SCAN}};
inline const Targets kMixerLayers = {{"mamba1", MC_LAYER}, {"mamba2", MC_LAYER}};
// Those that run on Recurrence, which is what Fault::operands, solve and solution see.
inline const Targets kScalarScans = {
    {"mamba3", MC_SCAN}, {"mamba3-dense", MC_SCAN}, {"mamba2", MC_SCAN}};
inline const Targets kAllScans = {
    {"mamba3", MC_SCAN}, {"mamba3-dense", MC_SCAN}, {"mamba2", MC_SCAN}, {"mamba1", MC_SCAN}};

inline Targets operator+(Targets first, const Targets& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// One value of a tensor, with a way to look at the others.
struct Element {
  const TensorSpec& spec;
  const Tensor& tensor;
  Index flat;
  double value;

  [[nodiscard]] Index at(std::string_view axis) const { return spec.coordinate(flat, axis); }
  // The value at another index of that axis; its own if there is no such axis.
  [[nodiscard]] double moved_to(std::string_view axis, Index index) const;
};

using Change = std::function<double(const Element&)>;

// Each replaces the values of the tensors of one quantity, or of one name if it is there.
void edit(Case& problem, Quantity quantity, const Change& change);
void edit(Case& problem, std::string_view name, const Change& change);
void edit(const Request& request, Tensors& results, Quantity quantity, const Change& change);
void edit(std::vector<double>& values, const std::function<double(double)>& change);

template <class Which>
void scale(Case& problem, Which which, double factor) {
  edit(problem, which, [=](const Element& e) { return factor * e.value; });
}
void scale(std::vector<double>& values, double factor);

// Replaces a token's weights, gamma and beta / alpha.
struct Taps {
  double own, previous;
};
void edit_taps(Recurrence& r, const std::function<Taps(Index token, Taps)>& change);

// Solves so many tokens at a time. at_edge(part, its first token) may change each part but the
// first, whose h and write are what was carried.
Solution in_chunks(const Recurrence& r, const CorrectScan& correct, Index tokens,
                   const std::function<void(Recurrence& part, Index first)>& at_edge);

// Sets one token's y, of every rank.
void fill_token(const Recurrence& r, Solution& solution, Index token, double value);

}  // namespace mambacheck::edits
