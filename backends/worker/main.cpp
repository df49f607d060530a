// mambacheck-worker PLUGIN: loads a plugin, and makes the calls that the suite sends it.
#include <cstdio>

#include "backends/plugin.hpp"
#include "backends/timed.hpp"
#include "backends/worker/calls.hpp"
#include "backends/worker/channel.hpp"
#include "core/error.hpp"

namespace mambacheck::worker {
namespace {

// What `body` writes, or why it could not.
template <class Body>
Writer reply_of(Body body) {
  const auto refusal = [](Status status, const std::exception& error) {
    Writer reply;
    reply.number(status).text(error.what());
    return reply;
  };
  try {
    Writer reply;
    body(reply.number(Status::ok));
    return reply;
  } catch (const Declined& declined) {
    return refusal(Status::declined, declined);
  } catch (const InputError& error) {
    return refusal(Status::invalid, error);
  } catch (const std::exception& error) {
    // A CUDA error stays with its context, and a stray write may have hit anything.
    return refusal(Status::broken, error);
  }
}

void serve(const std::string& plugin) {
  Channel channel(kWorkerDescriptor);
  std::unique_ptr<Backend> backend;
  channel.send(reply_of([&](Writer& greeting) {
    backend = load_backend(plugin);
    greeting.number(kProtocolVersion).text(backend->describe()).text(backend->usual_sizes());
    greeting.text("").text("").text("");  // a plugin declares no scope, but declines each call
  }));
  CallDecoder calls;
  while (backend) {
    Reader message = channel.receive();
    const std::pair<Verb, Request> call = calls.decode(message);
    channel.send(reply_of([&](Writer& reply) {
      if (call.first == Verb::supports) {
        reply.text(changed_terms(backend->supports(call.second)));
      } else {
        const Tensors results = backend->run(call.second);
        reply.number(dynamic_cast<Timed&>(*backend).last_call().count());
        calls.write_results(results, reply);
      }
    }));
  }
}

}  // namespace
}  // namespace mambacheck::worker

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("mambacheck starts this program; it has no use of its own\n", stderr);
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);  // what it prints just before a crash matters most
  try {
    mambacheck::worker::serve(argv[1]);
  } catch (const mambacheck::worker::Closed&) {
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mambacheck-worker: %s\n", error.what());
    return 2;
  }
  return 0;
}
