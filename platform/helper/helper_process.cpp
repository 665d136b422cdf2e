#include "platform/helper/helper_process.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>

#include <csignal>

#include "core/base/format.hpp"
#include "platform/files.hpp"
#include "platform/process/child.hpp"

namespace vpn::platform {
namespace {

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

HelperProcess::HelperProcess(const HelperSetup& setup, const std::function<void()>& prepare) {
    process_ = fork_child([&] {
        detach_helper();
        if (prepare) prepare();
        close_descriptors_except({requests_.second.fd(), doorbell_.second.fd()});
        serve_requests(requests_.second, doorbell_.second, setup);
        return 0;
    });
    requests_.second.close();
    doorbell_.second.close();
}

HelperProcess::~HelperProcess() {
    try {
        call(request::Finish{});
        requests_.first.receive();  // returns as it exits; a daemon is no longer its parent, and cannot reap it
    } catch (const std::exception& error) {
        log::debug("while stopping: {}", error.what());
    }
    requests_.first.close();
    reap(process_);
}

HelperProcess::Response HelperProcess::call(const Request& request, std::vector<Fd> fds) {
    std::optional<Message> message;
    if (requests_.first.send({encode_request(request), std::move(fds)})) message = requests_.first.receive();
    std::optional<Reply> reply = message ? decode_reply(message->bytes) : std::nullopt;
    if (!message || !reply) {
        throw Error{"the helper process has died", "start the tunnel again, or run 'vpn down', to restore the host"};
    }
    for (const LoggedLine& line : reply->log) log::write(line.level, "{}", fmt::make_format_args(line.text), false);
    if (const auto* refusal = std::get_if<Refusal>(&reply->answer)) throw Error{refusal->text, "", refusal->code};
    if (message->fds.size() != reply->descriptors) throw os_error("take a descriptor from the helper", EMFILE);
    return {std::move(reply->answer), std::move(message->fds)};
}

void HelperProcess::silence_doorbell() const {
    std::array<char, 16> rings{};
    while (::recv(doorbell(), rings.data(), rings.size(), MSG_DONTWAIT) > 0) continue;
}

}  // namespace vpn::platform
