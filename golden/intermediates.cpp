#include "golden/intermediates.hpp"

#include <mutex>

#include "reference/evaluate.hpp"

namespace mambacheck {
namespace {

using Vector = std::vector<double>;

class Collector final : public reference::Observer<double> {
 public:
  explicit Collector(const Sizes& sizes) : s_(sizes) {}

  void see(std::string_view name, const Vector& values) override {
    if (values.empty()) return;
    seen_[std::string(name)] = {{{"width", std::ssize(values) / (s_.b * s_.T)}}, values};
  }

  void see(Index first_token, Index head, const reference::Recurrence<double>& r,
           const reference::Solution<double>& solution) override {
    Vector alpha, beta, gamma;
    for (Index t = 0; t < r.T; ++t) {
      alpha.push_back(reference::Math<double>::exp(r.adt[t]));
      beta.push_back(r.one_minus_lam[t] * r.dt[t] * alpha[t]);
      gamma.push_back(r.lam[t] * r.dt[t]);
    }
    const std::scoped_lock lock(mutex_);
    const auto put = [&](const char* name, std::vector<Axis> axes, const Vector& values) {
      if (values.empty()) return;
      const Index width = std::ssize(values) / r.T;
      axes.insert(axes.begin(), {"H", s_.H});
      Seen& seen = seen_[name];
      seen.axes = std::move(axes);
      seen.values.resize(s_.b * s_.T * s_.H * width);
      for (Index t = 0; t < r.T; ++t)
        std::copy_n(&values[t * width], width,
                    &seen.values[((first_token + t) * s_.H + head) * width]);
    };
    put("dt", {}, r.dt), put("alpha", {}, alpha), put("beta", {}, beta), put("gamma", {}, gamma);
    put("phi", {{"S", r.S}}, r.phi);
    put("y", {{"R", r.R}, {"P", r.P}}, solution.y);
  }

  void add_to(Tensors& tensors, Layout& layout) const {
    for (const auto& [name, seen] : seen_) {
      TensorSpec spec{
          kIntermediatePrefix + name, Role::output, Quantity::output, {{"b", s_.b}, {"T", s_.T}}};
      spec.axes.insert(spec.axes.end(), seen.axes.begin(), seen.axes.end());
      tensors.emplace(spec.name, Tensor(DType::f64, spec.shape(), seen.values));
      layout.push_back(std::move(spec));
    }
  }

 private:
  struct Seen {
    std::vector<Axis> axes;  // after b and T
    Vector values;
  };

  const Sizes& s_;
  std::mutex mutex_;
  std::map<std::string, Seen> seen_;
};

}  // namespace

void add_intermediates(const Case& problem, Tensors& tensors, Layout& layout) {
  using Rung = reference::Rung<double>;
  const Case forward = problem.forward();
  Progress progress("intermediates", problem.sizes.b * problem.sizes.T * problem.sizes.H);
  const auto solve = [&](const auto& r) {
    return Rung::solve(r, reference::FormName::complex, progress);
  };
  reference::Exact<double> exact(solve, solve);
  Collector collector(forward.sizes);
  exact.observer = &collector;
  Rung::evaluate(forward, reference::to_fields<double>(forward.inputs), exact);
  collector.add_to(tensors, layout);
}

}  // namespace mambacheck
