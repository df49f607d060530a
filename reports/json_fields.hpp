// What the JSON of a report and that of its records share.
#pragma once

#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "reports/report.hpp"

namespace mambacheck::json {

using Json = nlohmann::ordered_json;

// Text from a file or a plugin need not be UTF-8.
inline std::string dumped(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// Absent and null are alike, so that reports from before a field was added still open.
template <class Value>
std::optional<Value> optional_field(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return {};
  return found->get<Value>();
}

inline const Json& list_at(const Json& object, const char* key) {
  static const Json none = Json::array();
  const auto found = object.find(key);
  if (found != object.end() && !found->is_array()) throw InputError("'{}' is not a list", key);
  return found == object.end() ? none : *found;
}

Entry entry_of(const Json& record);
// On one line.
std::string record_of(const Entry& entry);

}  // namespace mambacheck::json
