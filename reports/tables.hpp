// A report's entries in rows and columns, which every format then draws in its own way.
#pragma once

#include <span>

#include "reports/report.hpp"

namespace mambacheck {

// The cases of one implementation, by property and path, and by precision.
struct Matrix {
  struct Cell {
    Counts counts;
    std::optional<double> worst;
    const Entry* shown = nullptr;  // its first failure, or else its first known one

    [[nodiscard]] Status status() const;
    [[nodiscard]] std::string text() const;  // such as "0.42", or "3 FAIL"
  };
  struct Row {
    std::string property, path;
    std::map<std::string, Cell> cells = {};
  };
  std::string implementation;
  std::vector<std::string> precisions = {};
  std::vector<Row> rows = {};
};
std::vector<Matrix> matrices(const Report& report);
inline constexpr const char* kMatrixKey =
    "A number is the worst error over its limit; above 1 fails.";

// The first cell of a row is its name.
struct Table {
  struct Cell {
    std::string text;
    std::optional<Status> status = {};
    double share = 0;  // the length of its bar, if it passed
    std::string hint = {};
  };
  std::string title, key;
  std::vector<std::string> header = {};
  std::vector<std::vector<Cell>> rows = {};
};

// How many mutants were killed in each precision, by us and by the usual criteria.
Table kill_totals(const Report& report);
// What killed each mutant in each precision.
Table kill_table(const Report& report);
// Of one case, with a row for each implementation that was timed.
Table timing_table(std::span<const Entry> entries);
// Those of the three that the report has entries for.
std::vector<Table> tables(const Report& report);

}  // namespace mambacheck
