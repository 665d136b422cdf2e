#include "platform/helper/host.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "platform/files.hpp"
#include "platform/net/namespaces.hpp"
#include "platform/process/child.hpp"

namespace vpn::platform {
namespace {

/// The parts of a policy for the two helpers of `vpn exec`.
Policy outside_part(Policy policy) {
    policy.device = policy.routes = policy.dns = policy.nat = policy.kill_switch = false;
    return policy;
}

Policy inside_part(const Policy& whole) {
    return {.name = whole.name,
            .working_directory = whole.working_directory,
            .device = whole.device,
            .tap = whole.tap,
            .device_name = whole.device_name,
            .device_node = whole.device_node,
            .routes = whole.routes,
            .serves_many = whole.serves_many,
            .dns = whole.dns};
}

/// The helper has to outlive the main process, whatever a terminal or a service manager sends to both.
void detach_helper() {
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE, SIGTSTP, SIGTTOU, SIGXFSZ}) {
        ::signal(number, SIG_IGN);
    }
    ::signal(SIGCHLD, SIG_DFL);
    ::setsid();
    ::prctl(PR_SET_NAME, "vpn-helper", 0, 0, 0);
    ::dup2(open_for_reading("/dev/null").get(), STDIN_FILENO);
}

}  // namespace

Buffer encode_request(const Request& request) {
    return codec::encode(request);
}

std::optional<Request> decode_request(Bytes bytes) {
    return codec::decode<Request>(bytes);
}

Host::HelperProcess::HelperProcess(const HelperSetup& setup, const std::function<void()>& prepare) {
    process = fork_child([&] {
        detach_helper();
        if (prepare) prepare();
        close_descriptors_except({requests.second.fd(), doorbell.second.fd()});
        serve_requests(requests.second, doorbell.second, setup);
        return 0;
    });
    requests.second.close();
    doorbell.second.close();
}

Host::HelperProcess::~HelperProcess() {
    try {
        call(request::Finish{});
        requests.first.receive();  // returns as it exits; a daemon is no longer its parent, and cannot reap it
    } catch (const std::exception& error) {
        log::debug("while stopping: {}", error.what());
    }
    requests.first.close();
    reap(process);
}

std::string Host::HelperProcess::call(const Request& request, std::vector<Fd>* fds) {
    std::optional<Message> message;
    if (requests.first.send({encode_request(request), fds != nullptr ? std::move(*fds) : std::vector<Fd>{}})) {
        message = requests.first.receive();
    }
    auto response = message ? codec::decode<HelperResponse>(message->bytes) : std::nullopt;
    if (!response) {
        throw Error{"the helper process has died", "start the tunnel again, or run 'vpn down', to restore the host"};
    }
    for (const auto& [level, text] : response->log) log::write(level, "{}", fmt::make_format_args(text), false);
    if (response->refusal) throw Error{response->refusal->first, "", response->refusal->second};
    if (message->fds.size() != response->descriptors) throw os_error("take a descriptor from the helper", EMFILE);
    if (fds != nullptr) *fds = std::move(message->fds);
    return std::move(response->reply);
}

Host::Host(const PolicySource& source, const PluginMain& plugin_main) : outside_{{source, {}, plugin_main}} {}

Host::Host(const NetworkNamespace& network, const std::string& folder, const PolicySource& source,
           const PluginMain& plugin_main)
    : outside_{{[&] { return outside_part(source()); }, {}, plugin_main}} {
    inside_.emplace(HelperSetup{[&] { return inside_part(source()); }, folder}, [&] { network.enter(); });
}

void Host::set_policy(const Policy& policy) {
    if (inside_) inside_->call(request::SetPolicy{inside_part(policy)});
    outside_.call(request::SetPolicy{inside_ ? outside_part(policy) : policy});
}

void Host::share_output() {
    std::vector<Fd> output;
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) output.emplace_back(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (output[0] && output[1]) call(request::ShareOutput{}, &output);
}

std::vector<FinishedScript> Host::finished_scripts() {
    std::array<char, 16> rings{};
    while (::recv(doorbell(), rings.data(), rings.size(), MSG_DONTWAIT) > 0) continue;
    return call(request::CollectScripts{});
}

}  // namespace vpn::platform
