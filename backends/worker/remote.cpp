#include "backends/worker/remote.hpp"

#include <chrono>

#include "backends/open.hpp"
#include "backends/timed.hpp"
#include "backends/worker/calls.hpp"
#include "core/error.hpp"

namespace mambacheck::worker {
namespace {

using Clock = std::chrono::steady_clock;

// What lost workers have cost on one path. Past a point, the path is given up.
struct Losses {
  int count = 0, hangs_in_a_row = 0;
  Clock::duration time{};

  [[nodiscard]] bool too_many() const {
    return hangs_in_a_row >= 3 || (count >= 2 && time >= std::chrono::minutes(1));
  }
};

class Remote final : public Backend, public Timed {
 public:
  explicit Remote(Connect connect) : connect_(std::move(connect)) { start(); }

  [[nodiscard]] std::string describe() const override { return name_; }
  [[nodiscard]] std::string usual_sizes() const override { return usual_sizes_; }
  [[nodiscard]] Duration last_call() const override { return last_call_; }
  [[nodiscard]] const Scope& scope() const { return scope_; }

  Contract supports(const Request& request) override {
    std::string signature = signature_of(request);
    if (signature != supported_) {
      call(Verb::supports, request, signature, [&](Reader& reply) {
        try {
          contract_ = parse_contract(request.problem.precision, reply.text());
        } catch (const InputError& error) {
          throw BackendFailure(error.what());
        }
      });
      supported_ = std::move(signature);
    }
    return contract_;
  }

  Tensors run(const Request& request) override {
    Tensors results;
    call(Verb::run, request, signature_of(request), [&](Reader& reply) {
      last_call_ = Duration(reply.number());
      results = calls_.results(reply, request);
    });
    losses_[request.path].hangs_in_a_row = 0;
    return results;
  }

 private:
  void start() {
    const auto begin = Clock::now();
    std::unique_ptr<Connection> fresh = connect_();
    try {
      fresh->exchange(nullptr, [&](Reader& greeting) {
        if (greeting.number() != kProtocolVersion)
          throw InputError("its worker is of another version of mambacheck");
        name_ = greeting.text();
        for (std::string* field :
             {&usual_sizes_, &scope_.profiles, &scope_.ops, &scope_.precisions})
          *field = greeting.text();
      });
    } catch (const Lost& lost) {
      throw Lost(fmt::format("while it was being loaded, {}", lost.what()), lost.hung);
    }
    connection_ = std::move(fresh);
    calls_ = {};
    start_time_ = Clock::now() - begin;
  }

  void call(Verb verb, const Request& request, const std::string& signature,
            const std::function<void(Reader&)>& read) {
    Losses& losses = losses_[request.path];
    if (losses.too_many()) {
      throw Declined(fmt::format("the {} path was given up, after it crashed or hung {} times",
                                 name(request.path), losses.count));
    }
    const auto begin = Clock::now();
    try {
      if (!connection_) restart();
      const Writer message = calls_.encode(verb, request, signature);
      connection_->exchange(&message, read);
    } catch (const Lost& lost) {
      connection_.reset();
      ++losses.count;
      losses.hangs_in_a_row += lost.hung ? 1 : 0;
      losses.time += std::max(Clock::now() - begin, start_time_);
      throw;
    }
  }

  // Whatever goes wrong now must not lose the findings so far.
  void restart() {
    try {
      start();
    } catch (const Lost&) {
      throw;
    } catch (const std::runtime_error& error) {
      throw Lost(fmt::format("it could not be loaded again: {}", error.what()));
    }
  }

  Connect connect_;
  std::unique_ptr<Connection> connection_;
  CallEncoder calls_;
  std::string name_, usual_sizes_;
  Scope scope_;
  std::string supported_;  // the signature that the contract is for
  Contract contract_{};
  Clock::duration start_time_{};
  Duration last_call_{};
  std::map<Path, Losses> losses_;
};

}  // namespace

std::unique_ptr<Backend> remote_backend(Connect connect) {
  return std::make_unique<Remote>(std::move(connect));
}

}  // namespace mambacheck::worker

mambacheck::Scope mambacheck::declared_scope(const Backend& backend) {
  const auto* remote = dynamic_cast<const worker::Remote*>(&backend);
  return remote != nullptr ? remote->scope() : Scope{};
}
