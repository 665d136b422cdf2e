#include "app/ops/control_client.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "app/ops/unix_socket.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/base/time.hpp"
#include "platform/files.hpp"
#include "platform/runtime_directory.hpp"

namespace vpn::app {
namespace {

constexpr std::string_view control_socket_suffix = ".sock";
constexpr std::size_t longest_control_reply = std::size_t{256} << 20;

/// Everything up to the hang-up.
std::string read_control_reply(const platform::Fd& socket, const std::string& pid) {
    std::string reply;
    std::array<char, 16384> chunk{};
    while (reply.size() <= longest_control_reply) {
        const ssize_t count =
            platform::uninterrupted([&] { return ::recv(socket.get(), chunk.data(), chunk.size(), 0); });
        if (count < 0 && errno == EAGAIN) {
            throw Error{fmt::format("the tunnel with pid {} does not answer", pid),
                        "see its log, and whether it has been suspended"};
        }
        if (count <= 0) break;
        reply.append(chunk.data(), count);
    }
    return reply;
}

std::optional<RunningTunnel> identify_tunnel(RunningTunnel tunnel, Seconds patience) {
    const std::optional<std::string> answer = tunnel.ask("identify", patience);
    if (!answer) return std::nullopt;
    std::string_view rest = *answer;
    for (std::string* field : {&tunnel.name, &tunnel.device, &tunnel.role}) {
        const auto [line, after] = cut(rest, '\n');
        *field = printable(line);
        rest = after;
    }
    return tunnel;
}

}  // namespace

std::optional<std::string> RunningTunnel::ask(std::string_view request, Seconds patience) const {
    const platform::Fd socket = open_unix_socket(SOCK_STREAM);
    const timeval limit{static_cast<time_t>(patience.count())};
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
        ::setsockopt(socket.get(), SOL_SOCKET, option, &limit, sizeof limit);
    }
    if (!connect_unix(socket.get(), socket_path)) {
        if (errno != ECONNREFUSED && errno != ENOENT) throw platform::os_error("connect to " + socket_path);
        // A process that exists may be between bind() and listen().
        if (!platform::file_exists("/proc/" + pid)) platform::remove_file(socket_path);
        return std::nullopt;
    }
    const std::string line = std::string{request} + '\n';
    ::send(socket.get(), line.data(), line.size(), MSG_NOSIGNAL);

    const std::string reply = read_control_reply(socket, pid);
    if (reply.empty()) return std::nullopt;
    const auto [head, text] = cut(reply, '\n');
    const auto [code_word, size_word] = cut(head, ' ');
    const std::optional<std::uint8_t> code = parse_number<std::uint8_t>(code_word);
    if (!code || parse_number<std::size_t>(size_word) != text.size()) {
        throw Error{fmt::format("the answer of the tunnel with pid {} was cut short", pid), "try again"};
    }
    if (*code != 0) throw Error{text, "", static_cast<ExitCode>(*code)};
    return std::string{text};
}

std::string own_control_socket() {
    return fmt::format("{}/{}{}", platform::runtime_directory(), ::getpid(), control_socket_suffix);
}

FoundTunnels find_tunnels(Seconds patience) {
    FoundTunnels found;
    for (const std::string& folder : platform::find_runtime_directories()) {
        for (const std::string& file : platform::list_directory(folder)) {
            if (!file.ends_with(control_socket_suffix)) continue;
            try {
                const std::string pid = file.substr(0, file.size() - control_socket_suffix.size());
                const std::string path = fmt::format("{}/{}", folder, file);
                if (auto tunnel = identify_tunnel({.socket_path = path, .pid = pid}, patience))
                    found.running.push_back(std::move(*tunnel));
            } catch (const Error& error) {
                found.unanswered = error;
            }
        }
    }
    std::ranges::stable_sort(found.running, {}, &RunningTunnel::name);
    return found;
}

}  // namespace vpn::app
