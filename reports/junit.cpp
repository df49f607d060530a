#include <fmt/core.h>

#include "reports/markup.hpp"

namespace mambacheck {
namespace {

class Suite {
 public:
  void add(std::string_view group, std::string_view name, std::string_view element = {},
           std::string_view message = {}, std::string_view text = {}) {
    ++counts_[std::string(element)];
    ++tests_;
    body_ += fmt::format(R"(    <testcase classname="{}" name="{}" time="0")", escaped(group),
                         escaped(name));
    body_ += element.empty() ? "/>\n"
                             : fmt::format("><{0} message=\"{1}\">{2}</{0}></testcase>\n", element,
                                           escaped(message), escaped(text));
  }

  std::string render(const std::string& name, const Report& report) {
    return fmt::format(
        R"(  <testsuite name="{}" tests="{}" failures="{}" errors="{}" skipped="{}" time="0">
    <properties>
      <property name="run" value="{}"/>
      <property name="tally" value="{}"/>
    </properties>
{}  </testsuite>
)",
        escaped(name), tests_, counts_["failure"], counts_["error"], counts_["skipped"],
        escaped(provenance(report)), tally_text(report), body_);
  }

 private:
  std::string body_;
  std::map<std::string, int> counts_;
  int tests_ = 0;
};

void add_case(Suite& suite, const Entry& entry) {
  // The name stays the same from one machine to the next, so that a CI system can follow a case.
  const std::string group =
      entry.property.empty() ? "mambacheck" : fmt::format("{}.{}", entry.impl, entry.property);
  const std::string text = entry.text + entry.replay;
  switch (entry.status) {
    case Status::pass:
      return suite.add(group, entry.id);
    case Status::fail:
      return suite.add(group, entry.id, "failure", entry.summary, text);
    case Status::known:
      return suite.add(group, entry.id, "skipped", "known failure: " + entry.known, text);
    case Status::inconclusive:
      return suite.add(group, entry.id, "skipped", "inconclusive: " + entry.summary);
    case Status::skipped:
      return suite.add(group, entry.id, "skipped", entry.summary);
  }
}

std::string suites_of(const Report& report, const std::string& prefix) {
  std::map<std::string, Suite> suites;
  for (const Entry& entry : report.entries)
    add_case(suites[entry.implementation.empty() ? report.command : entry.implementation], entry);

  // Whatever else fails the run must fail here too.
  const auto add = [&](std::string_view name, std::string_view element, std::string_view message) {
    suites["gate"].add("gate", name, element, message);
  };
  for (const Regression& each : report.regressions) add(each.id, "failure", each.text);
  for (const std::string& why : report.unreadable) add(why, "error", "it could not be read");
  if (const int count = report.unrecorded[Status::fail]; count > 0)
    add("further failures", "failure", fmt::format("{} more cases failed", count));
  if (report.status() == Status::skipped && prefix.empty())
    add("anything judged", "error", headline(report));

  std::string text;
  for (auto& [name, suite] : suites)
    text += suite.render(name == report.command ? name : prefix + name, report);
  return text;
}

}  // namespace

std::string render_junit(const Report& report) {
  std::string text =
      fmt::format("{}<testsuites name=\"mambacheck\">\n{}", kJunitStart, suites_of(report, ""));
  for (const Report& other : report.attached) text += suites_of(other, other.command + ": ");
  return text + "</testsuites>\n";
}

}  // namespace mambacheck
