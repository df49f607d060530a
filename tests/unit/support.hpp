#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "backends/backend.hpp"
#include "reports/record.hpp"

namespace mambacheck {

// The case of a recipe's id.
Case case_of(std::string_view id);

// Null, with the reason, if this machine cannot run it.
Backend* built_in(const std::string& name, std::string& why_not);

// Runs `outcome_of` on recipes from RapidCheck, and fails the test with the smallest that fails.
// RC_PARAMS can change the seed, which is fixed otherwise.
void expect_no_failure(Op op, Path path, int cases,
                       const std::function<Outcome(const Recipe&)>& outcome_of, Traits needs = 0);

// Fit for GoogleTest, which allows only letters, digits and underscores.
std::string test_name(std::string text);

}  // namespace mambacheck
