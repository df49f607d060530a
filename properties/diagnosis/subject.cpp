#include "properties/diagnosis/subject.hpp"

#include <algorithm>

namespace mambacheck::diagnosis {
namespace {

// Plenty to tell variants apart, and the output projection no longer dominates the cost.
constexpr Index kOutputChannels = 48;
constexpr Index kLargestExtra = 1 << 20;

struct Pick {
  Index number;
  Sequence sequence;
};

Tensor gathered(const TensorSpec& spec, const Tensor& tensor, const std::vector<Pick>& picks,
                Index tokens) {
  const auto row = spec.axis("b"), token = spec.axis("T");
  const auto along = row ? row : spec.axis("n");
  if (!along) return tensor;
  Shape shape = tensor.shape();
  shape[*along] = std::ssize(picks);
  if (token) shape[*token] = tokens;
  Tensor all(tensor.type(), shape);
  for (Index i = 0; i < std::ssize(picks); ++i) {
    const auto& [number, sequence] = picks[i];
    const Tensor part =
        token ? tensor.slice(*token, sequence.begin, sequence.begin + tokens) : tensor;
    const Index at = row ? sequence.row : number;
    all.paste(*along, i, part.slice(*along, at, at + 1));
  }
  return all;
}

}  // namespace

Subject::Subject(Case whole, Tensors other_tensors, Tensors its_results)
    : problem(std::move(whole)), extras(std::move(other_tensors)), results(std::move(its_results)) {
  std::erase_if(extras, [](const auto& item) {
    return !is_float(item.second.type()) || item.second.size() > kLargestExtra;
  });
  inputs = reference::to_fields<double>(problem.inputs);
  inputs.merge(reference::to_fields<double>(extras));
  for (TensorSpec& spec : problem.layout()) {
    if (!results.contains(spec.name)) continue;
    spec.axes.back().size = results.at(spec.name).shape().back();
    layout.push_back(std::move(spec));
  }
  std::erase_if(results, [&](const auto& item) {  // those of a backward pass
    return std::ranges::count(layout, item.first, &TensorSpec::name) == 0;
  });
}

bool Subject::has_extra(std::string_view name, const Shape& shape) const {
  const auto found = extras.find(name);
  return found != extras.end() && found->second.shape() == shape;
}

Index Subject::longest() const {
  Index most = 0;
  for (const Sequence& sequence : problem.sequences()) most = std::max(most, sequence.length());
  return most;
}

Subject Subject::excerpt(Index sequences, Index tokens) const {
  tokens = std::min(tokens, longest());
  std::vector<Pick> picks;
  const std::vector<Sequence> all = problem.sequences();
  for (Index i = 0; i < std::ssize(all) && std::ssize(picks) < sequences; ++i) {
    if (all[i].length() >= tokens) picks.push_back({i, all[i]});
  }

  Case part = problem;
  part.sizes.b = std::ssize(picks), part.sizes.T = tokens, part.sizes.members = 0;
  part.inputs.clear();
  Tensors out;
  const Index channels = std::min(problem.sizes.d, kOutputChannels);
  for (const TensorSpec& spec : problem.layout()) {
    if (spec.name == "out") {
      const Tensor tensor = gathered(spec, results.at("out"), picks, tokens);
      out.emplace("out", problem.op == MC_LAYER ? tensor.slice(2, 0, channels) : tensor);
    } else if (!spec.is_result() && spec.quantity != Quantity::offsets) {
      const Tensor tensor = gathered(spec, problem.inputs.at(spec.name), picks, tokens);
      part.inputs.emplace(
          spec.name, spec.name.starts_with("out_proj.") ? tensor.slice(0, 0, channels) : tensor);
    }
  }
  return {std::move(part), extras, std::move(out)};
}

}  // namespace mambacheck::diagnosis
