#include "reference/reference.hpp"

#include "core/error.hpp"
#include "reference/gradients/backward.hpp"
#include "reference/memory.hpp"
#include "reference/numbers/multiprecision.hpp"

namespace mambacheck::reference {
namespace {

void check_limits(const Case& problem, Method method) {
  if (method.bits < kDoubleBits || method.bits > kMaxBits) {
    throw InputError("{} bits are out of range; expected {} to {}", method.bits, kDoubleBits,
                     kMaxBits);
  }
  for (const Sequence& sequence : problem.sequences()) {
    if (method.form == FormName::parallel && sequence.length() > kMaxParallelTokens) {
      throw InputError(
          "the parallel form is quadratic, and takes at most {} tokens a sequence, not {}",
          kMaxParallelTokens, sequence.length());
    }
  }
}

template <class Real>
Fields<Real> evaluated(const Case& problem, FormName form) {
  return problem.sizes.gradients ? Backward<Real>::evaluate(problem, form)
                                 : Rung<Real>::evaluate(problem, form);
}

// Calls use() with the results, in the method's own type of number.
template <class Use>
auto with_results(const Case& problem, Method method, Use use) {
  check_limits(problem, method);
  const bool hardware = method.bits == kDoubleBits || method.bits == kDoubleDoubleBits;
  const double number_bytes = hardware ? 8 * (method.bits / kDoubleBits) : 56 + method.bits / 8;
  require_memory(number_bytes * (input_count(problem) + 2 * result_count(problem)),
                 "the reference");

  if (method.bits == kDoubleBits) return use(evaluated<double>(problem, method.form));
  if (hardware) return use(evaluated<DoubleDouble>(problem, method.form));
  Math<Multiprecision>::set_bits(method.bits);
  return use(evaluated<Multiprecision>(problem, method.form));
}

template <class To, class From, class Convert>
Fields<To> converted(const Fields<From>& fields, Convert convert) {
  Fields<To> result;
  for (const auto& [name, values] : fields) {
    std::vector<To>& to = result[name];
    to.reserve(values.size());
    for (const From& value : values) to.push_back(convert(value));
  }
  return result;
}

DoubleDouble rounded(DoubleDouble value) { return value; }

DoubleDouble rounded(const Multiprecision& value) {
  const auto high = static_cast<double>(value);
  return {high, std::isfinite(high) ? static_cast<double>(Multiprecision(value - high)) : 0};
}

Multiprecision widened(DoubleDouble value) { return Multiprecision(value.hi) + value.lo; }
Multiprecision widened(const Multiprecision& value) { return value; }

template <class Real>
using Wide = std::conditional_t<std::is_same_v<Real, double>, DoubleDouble, Real>;

}  // namespace

Truth compute_truth(const Case& problem, Method method) {
  return with_results(problem, method, []<class Real>(const Fields<Real>& results) {
    return converted<DoubleDouble>(results, [](const Wide<Real>& value) { return rounded(value); });
  });
}

double agreeing_bits(const Case& problem, Method first, Method second) {
  const int finest = std::max({first.bits, second.bits, kDefaultBits});
  const auto results_of = [&](Method method) {
    return with_results(problem, method, [&]<class Real>(const Fields<Real>& results) {
      Math<Multiprecision>::set_bits(finest);
      return converted<Multiprecision>(results,
                                       [](const Wide<Real>& value) { return widened(value); });
    });
  };
  const Fields<Multiprecision> a = results_of(first), b = results_of(second);

  double bits = finest;
  for (const auto& [name, values] : a) {
    Multiprecision largest = 0, difference = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Multiprecision gap = abs(values[i] - b.at(name)[i]);
      if (!isfinite(gap)) return 0;
      largest = std::max<Multiprecision>(largest, abs(values[i]));
      difference = std::max(difference, gap);
    }
    if (difference > 0)
      bits = std::min(bits, static_cast<double>(Multiprecision(log2(largest / difference))));
  }
  return bits;
}

}  // namespace mambacheck::reference
