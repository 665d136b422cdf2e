#include "core/status/dialogue.hpp"

#include "core/base/error.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/status/status_file.hpp"
#include "core/status/summary.hpp"

namespace vpn {

std::size_t kick_clients(ControlledProcess& tunnel, std::string_view name_or_address) {
    const std::optional<Endpoint> address = Endpoint::parse(name_or_address);
    std::size_t count = 0;
    std::vector<ClientReport> clients = tunnel.report(true).clients;
    for (const ClientReport& newcomer : tunnel.newcomers()) clients.push_back(newcomer);
    for (const ClientReport& client : clients) {
        if (client.name == name_or_address || status_field(client.name) == name_or_address ||
            client.remote == address) {
            tunnel.kick(client.id, false);
            ++count;
        }
    }
    return count;
}

void ControlDialogue::handle_line(std::string_view line) {
    ExitCode code = ExitCode::success;
    std::string text;
    try {
        text = answer(line);
    } catch (const Error& error) {
        code = error.code();
        text = error.what();
    }
    caller_.send(fmt::format("{} {}\n{}", static_cast<int>(code), text.size(), text));
    if (line == "down") return caller_.hang_up_at_exit();
    caller_.hang_up();
}

std::string ControlDialogue::answer(std::string_view request) {
    if (request == "identify") {
        const TunnelReport report = process_.report(false);
        return fmt::format("{}\n{}\n{}\n{}\n", report.name, report.device, name_of(report.kind), report.pid);
    }
    if (request == "summary") return format_summary(process_.report(true), process_.unix_now());
    if (request == "json") return tunnel_json(process_.report(true), process_.unix_now());
    if (request == "examine") return process_.examine();
    const auto [verb, argument] = cut(request, ' ');
    if (verb == "kick") {
        const std::size_t count = kick_clients(process_, argument);
        if (count == 0) throw Error{fmt::format("no client '{}' is connected", argument), "`vpn status` lists them"};
        return fmt::format("dropped {} connection{} of {}\n", count, count == 1 ? "" : "s", argument);
    }
    if (request == "check-path") {
        process_.check_path();
    } else if (request == "down") {
        process_.signal(Signal::term);
    } else if (request == "reload") {
        process_.reload();
    } else if (verb == "revocations") {
        process_.apply_revocations(argument);
    } else {
        throw Error{"the tunnel does not know that request", "restart it, if it is older than this program"};
    }
    return {};
}

}  // namespace vpn
