// Adds a test for each property to a GoogleTest program. It needs C++14 and GoogleTest 1.10.
//
//   MAMBACHECK_TESTS(MyKernel, "./my_plugin.so", "--profile", "mamba2");
//
// After the suite's name come the arguments of `mambacheck check`. The command is found on the
// PATH, unless MAMBACHECK_COMMAND is defined as its path.
#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdio>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#ifndef MAMBACHECK_COMMAND
#define MAMBACHECK_COMMAND "mambacheck"
#endif

#define MAMBACHECK_TESTS(suite, ...)                                           \
  static const bool mambacheck_tests_##suite = ::mambacheck::gtest::add_tests( \
      #suite, MAMBACHECK_COMMAND, {__VA_ARGS__}, __FILE__, __LINE__)

namespace mambacheck {
namespace gtest {

using Words = std::vector<std::string>;

struct Outcome {
  int status = -1;  // unless it exited
  std::string text;
};

inline Outcome run(const Words& words) {
  std::string line;
  for (const std::string& word : words) {
    line += '\'';
    for (const char letter : word) line += letter == '\'' ? "'\\''" : std::string(1, letter);
    line += "' ";
  }
  Outcome outcome{-1, line + '\n'};
  FILE* const pipe = popen((line + "2>&1").c_str(), "r");
  if (pipe == nullptr) return outcome;
  for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;)
    outcome.text += static_cast<char>(letter);
  const int status = pclose(pipe);
  if (WIFEXITED(status)) outcome.status = WEXITSTATUS(status);
  return outcome;
}

// A declined property is skipped. But if `reference` is, nothing is being checked, and it fails.
class PropertyTest : public ::testing::Test {
 public:
  PropertyTest(Words command, bool required, const char* file, int line)
      : command_(std::move(command)), required_(required), file_(file), line_(line) {}

  void TestBody() override {
    const Outcome outcome = run(command_);
    if (outcome.status == 0) return;
    const bool declined =
        outcome.status == 3 ||
        (outcome.status == 2 && outcome.text.find("no case matches") != std::string::npos);
    if (declined && !required_) GTEST_SKIP() << outcome.text;
    ADD_FAILURE_AT(file_, line_) << outcome.text;
  }

 private:
  Words command_;
  bool required_;
  const char* file_;
  int line_;
};

inline bool add_tests(const char* suite, const std::string& program, const Words& arguments,
                      const char* file, int line) {
  const Outcome listing = run({program, "properties"});
  // If the command does not run, one test fails and says why.
  std::istringstream properties(listing.status == 0 ? listing.text.substr(listing.text.find('\n'))
                                                    : "reference");
  for (std::string name; properties >> name;) {
    Words command = {program, "check", "--property=" + name};
    command.insert(command.end(), arguments.begin(), arguments.end());
    const bool required = name == "reference";
    std::replace(name.begin(), name.end(), '-', '_');  // in --gtest_filter, a dash negates
    ::testing::RegisterTest(suite, name.c_str(), nullptr, nullptr, file, line,
                            [=] { return new PropertyTest(command, required, file, line); });
  }
  return true;
}

}  // namespace gtest
}  // namespace mambacheck
