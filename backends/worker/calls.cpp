#include "backends/worker/calls.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "backends/call_description.hpp"
#include "core/recipe.hpp"

namespace mambacheck::worker {
namespace {

bool are_one(const Tensor& a, const Tensor& b) {
  return a.bytes().data() == b.bytes().data() && a.type() == b.type() && a.shape() == b.shape();
}

Tensor checked(const TensorSpec& spec, const Tensor& result, Precision precision) {
  if (result.shape() != spec.shape() || !is_float(result.type())) {
    throw BackendFailure(fmt::format("it returned '{}' as {} {}; expected floats of shape {}",
                                     spec.name, info(result.type()).name, to_string(result.shape()),
                                     to_string(spec.shape())));
  }
  // A result is allowed the rounding of its type, which must not undercut the precision.
  const DType narrow = default_contract(precision).narrow;
  return info(result.type()).digits < info(narrow).digits ? result.converted(narrow) : result;
}

}  // namespace

std::string signature_of(const Request& request) {
  const Case& problem = request.problem;
  Writer all;
  all.text(problem.profile->name).number(problem.op).number(problem.precision);
  all.text(to_string(problem.sizes)).number(problem.sizes.summed_angle_gradient);
  all.number(std::bit_cast<Index>(problem.eps));
  all.number(request.path).number(request.with_state).number(request.placement);
  for (const auto& [name, tensor] : problem.inputs) all.text(name).form(tensor);
  return all.bytes();
}

Writer CallEncoder::encode(Verb verb, const Request& request, const std::string& signature) {
  Writer message;
  message.number(verb).number(signature != signature_);
  if (signature != signature_) {
    message.text(signature).text(describe_call(request));
    signature_ = signature;
    layout_ = request.problem.layout();
  }
  message.number(request.problem.inputs.size());
  for (const auto& input : request.problem.inputs) {
    const auto is_it = [&](const auto& held) { return are_one(held.second, input.second); };
    message.text(input.first);
    if (const auto old = inputs_.find(input.first); old != inputs_.end() && is_it(*old)) {
      message.number(Source::last_input);
    } else if (const auto result = std::ranges::find_if(results_, is_it);
               result != results_.end()) {
      message.number(Source::last_result).text(result->first);
    } else {
      message.number(Source::attached).tensor(input.second);
    }
  }
  inputs_ = request.problem.inputs;
  return message;
}

Tensors CallEncoder::results(Reader& reply, const Request& request) {
  results_.clear();
  Tensors results;
  for (Index left = reply.number(); left > 0; --left) {
    const std::string name(reply.text());
    const Tensor& sent = results_.insert_or_assign(name, reply.tensor()).first->second;
    const auto spec = std::ranges::find(layout_, name, &TensorSpec::name);
    if (name == kOpaqueState && sent.type() == DType::u8) {
      results.emplace(name, sent);
    } else if (spec != layout_.end() && spec->is_result()) {
      results.emplace(name, checked(*spec, sent, request.problem.precision));
    } else {
      throw BackendFailure(fmt::format("it returned '{}', which is no result of this call", name));
    }
  }
  // A backward pass may leave gradients out.
  if (request.problem.sizes.gradients ? results.empty() : !results.contains("out"))
    throw BackendFailure("it returned no output");
  return results;
}

std::pair<Verb, Request> CallDecoder::decode(Reader& message) {
  const Verb verb = message.choice(Verb::run);
  if (message.number() != 0) {
    Reader signature(message.text());
    message.text();  // the description, which is for workers that do not know the profiles
    problem_.profile = &parse_profile(signature.text());
    problem_.op = signature.choice(kOps.back());
    problem_.precision = signature.choice(kPrecisions.back());
    problem_.sizes = parse_sizes(signature.text());
    problem_.sizes.summed_angle_gradient = signature.number() != 0;
    problem_.eps = std::bit_cast<double>(signature.number());
    request_.path = signature.choice(kPaths.back());
    request_.with_state = signature.number() != 0;
    request_.placement = static_cast<Placement>(signature.number());
  }
  Tensors inputs;
  for (Index left = message.number(); left > 0; --left) {
    const std::string name(message.text());
    const Source source = message.choice(Source::attached);
    inputs.emplace(name, source == Source::attached     ? message.tensor()
                         : source == Source::last_input ? problem_.inputs.at(name)
                                                        : results_.at(std::string(message.text())));
  }
  problem_.inputs = std::move(inputs);
  return {verb, request_};
}

void CallDecoder::write_results(Tensors results, Writer& reply) {
  results_ = std::move(results);
  reply.number(results_.size());
  for (const auto& [name, tensor] : results_) reply.text(name).tensor(tensor);
}

}  // namespace mambacheck::worker
