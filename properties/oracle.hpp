#pragma once

#include <map>

#include "reference/budget/expectation.hpp"

namespace mambacheck {

// Works out expectations, and keeps them, so that the paths and backends of one case share the
// work.
class Oracle {
 public:
  // Without a number of bits, each case gets the cheapest rung that is enough for its precision.
  explicit Oracle(std::optional<int> bits = {},
                  reference::FormName form = reference::FormName::complex)
      : bits_(bits), form_(form) {}

  // Valid while this oracle lives.
  const reference::Expectation& expect(const Case& problem, const Contract& contract);
  // The same for expect_impulse_response().
  const reference::Expectation& expect_impulse(const Case& problem, const Contract& contract);

  // One that works the same way, and knows nothing yet.
  [[nodiscard]] Oracle fresh() const { return Oracle(bits_, form_); }
  // Whether several may work at once. MPFR's precision is global.
  [[nodiscard]] bool is_reentrant() const { return !bits_; }

 private:
  const reference::Expectation& remember(std::string_view kind, const Case& problem,
                                         const Contract& contract,
                                         const std::function<reference::Expectation()>& work_out);
  std::optional<int> bits_;
  reference::FormName form_;
  std::map<std::string, reference::Expectation> known_;
};

}  // namespace mambacheck
