#include "platform/card/card_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <new>

#include "core/base/format.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/process/child.hpp"
#include "platform/process/codec.hpp"
#include "platform/process/wiping.hpp"

namespace vpn::platform {

namespace codec {
constexpr SignatureRequest::Scheme last_value(Tag, SignatureRequest::Scheme) {
    return SignatureRequest::Scheme::rsa_pss;
}
constexpr KeyReply::Outcome last_value(Tag, KeyReply::Outcome) {
    return KeyReply::Outcome::login_failed;
}
inline auto members(Tag, SignatureRequest& v) {
    return std::tie(v.scheme, v.hash, v.message, v.digest, v.padded);
}
}  // namespace codec

namespace {

/// For a module to close its card, and for the rest of a reply that has begun.
constexpr Seconds module_grace{1};

int serve_card_key(Pipe& line, const CardSettings& settings, FailureKind& failure) {
    ::prctl(PR_SET_NAME, "vpn-pkcs11", 0, 0, 0);
    ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    close_descriptors_except({line.fd()});
    const CardKey key = card_key(settings, failure);
    repeat_wiping_stack([&] {
        const std::optional<Message> message = line.receive();
        const std::optional<CardRequest> request = message ? decode_card_request(message->bytes) : std::nullopt;
        return request && line.send({codec::encode(key(*request))});
    });
    return 0;
}

class ModuleProcess {
public:
    /// The child drops its copy of `request`, which may hold a PIN.
    ModuleProcess(const CardSettings& settings, FailureKind& failure, Message& request)
        : process_{fork_child([&] {
              request = {};
              return serve_card_key(ends_.second, settings, failure);
          })} {
        ends_.second.close();
        const timeval limit{.tv_sec = module_grace.count()};
        ::setsockopt(line().fd(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    }

    Pipe& line() { return ends_.first; }

    /// Returns its status.
    int end() {
        ::shutdown(line().fd(), SHUT_WR);
        while (line().receive()) continue;  // until it exits, or the grace has passed
        ::kill(process_, SIGKILL);
        return reap(process_);
    }

private:
    std::pair<Pipe, Pipe> ends_ = Pipe::make_pair();
    pid_t process_;
};

/// False if the time has passed, or the tunnel has gone.
bool await_module(Pipe& module, Pipe& tunnel, Duration patience) {
    std::array<pollfd, 2> watched{{{module.fd(), POLLIN, 0}, {tunnel.fd(), 0, 0}}};
    const Instant deadline = now() + patience;
    uninterrupted([&] { return ::poll(watched.data(), watched.size(), poll_timeout(deadline)); });
    return watched[0].revents != 0;
}

int watch_over_module(Pipe& tunnel, const CardSettings& settings, Duration patience) {
    // It ends with the tunnel, whatever a terminal or a service manager sends to both.
    for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2}) ::signal(number, SIG_IGN);
    ::signal(SIGCHLD, SIG_DFL);
    ::prctl(PR_SET_NAME, "vpn-card", 0, 0, 0);
    ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    close_descriptors_except({tunnel.fd()});

    void* shared = ::mmap(nullptr, sizeof(FailureKind), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) return 1;
    FailureKind& failure = *new (shared) FailureKind{};

    std::optional<ModuleProcess> module;
    while (std::optional<Message> request = tunnel.receive()) {
        if (!module) module.emplace(settings, failure, *request);
        const bool hangs = module->line().send(*request) && !await_module(module->line(), tunnel, patience);
        std::optional<Message> reply = hangs ? std::nullopt : module->line().receive();
        if (!reply) {
            const std::string status = describe_status(module->end());
            module.reset();
            const std::string fault = hangs ? fmt::format("gave no answer in {} s", whole_seconds(patience)) : status;
            reply = Message{
                codec::encode(CardReply{{failure.exchange(KeyReply::Outcome::failed),
                                         {},
                                         fmt::format("the PKCS#11 module {}; check the card and its reader", fault)}})};
        }
        tunnel.send(*reply);
    }
    if (module) module->end();
    return 0;
}

Error card_process_lost() {
    return {"the card's process has died", "start the tunnel again"};
}

}  // namespace

std::optional<CardRequest> decode_card_request(Bytes bytes) {
    return codec::decode<CardRequest>(bytes);
}

CardProcess::CardProcess(const CardSettings& settings, Duration patience)
    : process_{fork_child([&] { return watch_over_module(ends_.second, settings, patience); })} {
    ends_.second.close();
}

CardProcess::~CardProcess() {
    ends_.first.close();
    reap(process_);
}

void CardProcess::send(const CardRequest& request) {
    if (!ends_.first.send({codec::encode(request)})) throw card_process_lost();
}

std::optional<CardReply> CardProcess::receive() {
    if (!sleep_unless_readable(0s, fd())) return std::nullopt;
    ::fcntl(fd(), F_SETFL, 0);  // an event loop makes it non-blocking, but the rest of the reply is worth the moment
    const std::optional<Message> message = ends_.first.receive();
    std::optional<CardReply> reply = message ? codec::decode<CardReply>(message->bytes) : std::nullopt;
    if (!reply) throw card_process_lost();
    return reply;
}

}  // namespace vpn::platform
