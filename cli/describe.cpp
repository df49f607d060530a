// The commands that tell what a profile's tensors are, and which properties there are.
#include <algorithm>

#include "backends/call_description.hpp"
#include "cli/commands.hpp"
#include "core/error.hpp"
#include "core/gradients.hpp"
#include "core/text.hpp"
#include "reports/terminal.hpp"

namespace mambacheck {
namespace {

constexpr const char* kEveryOption = "b2,T100,H4,N128,P64,S32,gate,skip,resumed";

// From such as "Q=2x100x1x128". Their type has no data.
Tensors outlines(const std::vector<std::string>& shapes) {
  Tensors tensors;
  for (const std::string& text : shapes) {
    const auto sides = split(text, '=');
    Shape shape;
    if (!sides.back().empty()) {
      for (const std::string_view size : split(sides.back(), 'x'))
        shape.push_back(parse_number<Index>(size).value_or(-1));
    }
    if (sides.size() != 2 || std::ranges::any_of(shape, [](Index size) { return size < 0; }))
      throw InputError("--shape is '{}'; expected such as V=2x100x4x64", text);
    tensors.emplace(sides[0], Tensor(DType::other, shape));
  }
  return tensors;
}

Case outline_of(const Options& options) {
  const auto flag = [&](const char* key, const char* otherwise) -> std::string {
    return options.metadata.contains(key) ? options.metadata.at(key) : otherwise;
  };
  Tensors tensors = outlines(options.shapes);
  const Profile& profile = parse_profile(flag("profile", ""));
  const Op op = parse_op(flag("op", tensors.contains("input") ? "layer" : "scan"));
  const Precision precision = parse_precision(flag("precision", "bf16"));
  const Index groups = parse_number<Index>(flag("groups", "0")).value_or(-1);
  if (groups < 0) throw InputError("--groups must be a positive number");
  Sizes sizes;
  if (tensors.empty()) {
    sizes = parse_sizes(options.size_words.empty() ? kEveryOption : options.size_words);
    if (groups > 0) sizes.G = groups;
    sizes = profile.fit(op, sizes);
  } else {
    sizes = profile.measure(op, tensors, groups);
    if (tensors.contains("cu_seqlens"))
      sizes.members = shape_of(tensors, "cu_seqlens", 1, "[n+1]")[0] - 1;
  }
  validate(profile, op, sizes);
  if (op == MC_SCAN) measure_gradients(profile.layout(op, sizes), tensors, sizes);
  return {&profile, op, precision, sizes, profile.default_eps(precision), {}};
}

}  // namespace

Exit tensors_command(const Options& options, ProgressDisplay& display) {
  const Case outline = outline_of(options);
  if (options.as_json) {
    display.print(describe_call({outline, MC_PARALLEL}) + "\n");
    return Exit::passed;
  }
  std::vector<std::vector<std::string>> rows;
  Layout layout = outline.layout();
  std::ranges::stable_sort(layout, {}, &TensorSpec::is_result);
  for (const TensorSpec& spec : layout) {
    std::vector<std::string> axes;
    axes.reserve(spec.axes.size());
    for (const Axis& axis : spec.axes) axes.emplace_back(axis.label);
    rows.push_back({spec.is_result() ? "result" : "input", spec.name,
                    fmt::format("[{}]", join(axes)), to_string(spec.shape()),
                    std::string(info(spec.type(default_contract(outline.precision))).name)});
  }
  display.print(fmt::format("{} {}, {}; {}\n{}", outline.profile->name, name(outline.op),
                            name(outline.precision), to_string(outline.sizes),
                            render_table(rows, "  ")));
  return Exit::passed;
}

Exit properties_command(const Options& options, ProgressDisplay& display) {
  const std::vector<PlannedCase> cases = plan(options.selection);
  for (const Property& property : properties()) {
    if (std::ranges::count(cases, &property, &PlannedCase::property) > 0)
      display.print(fmt::format("{}\n", property.name));
  }
  return Exit::passed;
}

}  // namespace mambacheck
