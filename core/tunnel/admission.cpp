#include "core/tunnel/admission.hpp"

#include <algorithm>

#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/config/syntax/text_file.hpp"
#include "core/tunnel/device.hpp"

namespace vpn {
namespace {

/// So that a crash loses little of the pool, and a rush of clients costs few writes.
constexpr Duration pool_saving_delay = 1s;
/// A client is forgotten 5 s after it leaves at the latest, and its memory can then be given back.
constexpr Duration shedding_delay = 6s;

std::string handshake_lane(const ClientInfo& client) {
    return fmt::format("client {}", client.id);
}

/// The server's, then the client's file in client-config-dir or DEFAULT, then what client-connect wrote. Nothing if
/// ccd-exclusive is set and it has no file. Throws Error if a file is unreadable or wrong.
std::optional<ClientSettings> read_client_settings(Machine& machine, const Config& config, const std::string& name,
                                                   std::string_view connect_output, bool logs_notes = true) {
    const std::string& folder = config.server.client_config_dir;
    ClientSettings settings = default_client_settings(config);
    // For what the helper does not read we need the right ourselves, as OpenVPN does.
    const auto read_included = [&](const std::string& path) {
        const std::string& root = config.process.chroot;
        if (std::ranges::count(client_file_folders(config), path.substr(0, path.rfind('/'))) == 0)
            return machine.read_unprivileged(path.substr(path.starts_with(root) ? root.size() : 0));
        const auto file = machine.read(path, std::nullopt);
        if (!file) throw Error{fmt::format("cannot read {}: no such file or directory", path), "check the path"};
        return file->content;
    };
    const auto apply = [&](std::string_view text, std::string_view source) {
        settings = apply_client_settings(config, settings, text, source, read_included);
        if (!logs_notes) return;
        for (const std::string& note : settings.notes) log::limited(log::Level::info, "{}", note);
    };
    const auto apply_file = [&](std::string file_name) {
        constexpr std::size_t longest = 255;
        const bool is_reserved = file_name == "." || file_name == ".." || file_name == used_codes_file;
        if (file_name.empty() || is_reserved || file_name.size() > longest) return false;
        std::ranges::replace(file_name, '/', '_');  // as in OpenVPN
        const auto file = machine.read(folder + "/" + file_name, std::nullopt);
        if (file) apply(file->content, folder + "/" + file_name);
        return file.has_value();
    };
    if (!folder.empty() && !apply_file(name)) {
        if (config.server.require_client_config) return std::nullopt;
        apply_file("DEFAULT");
    }
    if (connect_output.empty()) return settings;
    const std::optional<crypto::TotpSecret> on_file = settings.totp;
    apply(connect_output, "the output of client-connect");
    if (settings.totp == on_file) return settings;
    throw ConfigError{"the output of client-connect: totp", "the login is over by then",
                      "move it to the client's file in client-config-dir"};
}

std::optional<crypto::TotpSecret> read_totp_of(Machine& machine, const Config& config, const std::string& name) {
    if (config.server.client_config_dir.empty()) return std::nullopt;
    const std::optional<ClientSettings> settings = read_client_settings(machine, config, name, {}, false);
    return settings ? settings->totp : std::nullopt;
}

/// An app gives its own name beside the version of the OpenVPN within it.
std::string program_of(const PeerInfo& info) {
    if (const std::string_view app = info.get("IV_GUI_VER"); !app.empty()) return std::string{app};
    return info.get("IV_VER").empty() ? "" : fmt::format("OpenVPN {}", info.get("IV_VER"));
}

void describe_addresses(Environment& out, const ClientInfo& client) {
    if (const auto& ipv4 = client.ipv4) {
        out.emplace_back("ifconfig_pool_remote_ip", ipv4->local.address.to_string());
        out.emplace_back(ipv4->peer ? "ifconfig_pool_local_ip" : "ifconfig_pool_netmask",
                         ipv4->peer.value_or(IpAddress::netmask(Family::v4, ipv4->local.prefix)).to_string());
    }
    if (const auto& ipv6 = client.ipv6) {
        out.emplace_back("ifconfig_pool_remote_ip6", ipv6->local.address.to_string());
        out.emplace_back("ifconfig_pool_ip6_netbits", std::to_string(ipv6->local.prefix));
        if (ipv6->peer) out.emplace_back("ifconfig_pool_local_ip6", ipv6->peer->to_string());
    }
}

}  // namespace

Admission::Admission(Desk& desk, Scripts& scripts, const Device& device, Server& server)
    : desk_{desk}, scripts_{scripts}, device_{device}, server_{server} {
    server.find_totp_with([this](const std::string& name) { return read_totp_of(desk_.machine, *desk_.config, name); });
    if (!desk.config->server.client_config_dir.empty()) {
        if (const auto file = desk.machine.read(used_codes_path(), std::nullopt)) codes_.load(file->content);
    }
    const std::string& path = desk.config->server.pool_file;
    if (path.empty()) return;
    if (const auto file = desk.machine.read(path, std::nullopt)) {
        server.addressing().load(decode_text(file->content), path);
    }
    saved_pool_ = server.addressing().save();
}

void Admission::handle(const server::Event& event) {
    std::visit([this](const auto& each) { this->on(each); }, event);
}

void Admission::handle_timeout() {
    if (desk_.is_due(save_due_)) save_pool();
    if (desk_.is_due(shed_due_)) desk_.effects.push(effect::ShedMemory{});
}

void Admission::save_pool() {
    const ServerConfig& config = desk_.config->server;
    if (config.pool_file.empty() || config.pool_file_interval == 0s) return;
    const std::string text = server_.addressing().save();
    if (std::exchange(saved_pool_, text) == text) return;
    desk_.apply({request::WriteFile{config.pool_file, text}}, [this](const input::HostDone& done) {
        if (!done.error) return;
        log::limited(log::Level::warning, "{}", done.error->what());
        saved_pool_ = "unknown";
        save_due_ = desk_.now + desk_.config->server.pool_file_interval;
    });
}

Script Admission::script_for(Hook hook, const ClientInfo& client) const {
    Environment out = device_.environment(hook);
    const bool trusted = !has_trait(hook, HookTraits::judges);
    // The certificate's name at each handshake, also once username-as-common-name has renamed the client.
    const std::string_view name = trusted ? std::string_view{client.name} : client.identity.common_name();
    out.emplace_back("script_context", "init");
    describe_endpoint(out, "untrusted", client.path.remote);
    describe_certificates(out, client.identity);
    if (!name.empty()) out.emplace_back("common_name", name);
    if (!client.user.empty()) out.emplace_back("username", client.user);
    out.insert(out.end(), client.peer_info.variables().begin(), client.peer_info.variables().end());
    if (!client.session_id.empty()) out.emplace_back("session_id", client.session_id);
    if (trusted || client.handshake > 0) {
        const UnixTime since = desk_.machine.unix_time(client.since);
        describe_endpoint(out, "trusted", client.path.remote);
        out.emplace_back("time_unix", std::to_string(since));
        out.emplace_back("time_ascii", desk_.machine.local_time(since));
        describe_addresses(out, client);
    }
    return {.hook = hook, .environment = std::move(out), .about = ClientHandshake{client.id, client.handshake}};
}

Script Admission::parting_script(const ClientInfo& client, const Traffic& traffic) const {
    Script script = script_for(Hook::client_disconnect, client);
    script.environment.emplace_back("bytes_received", std::to_string(traffic.bytes_in));
    script.environment.emplace_back("bytes_sent", std::to_string(traffic.bytes_out));
    script.environment.emplace_back("time_duration", std::to_string(whole_seconds(desk_.now - client.since)));
    return script;
}

std::string Admission::lane_of(const ClientInfo& client) const {
    return desk_.config->server.duplicate_cn || client.name.empty() ? handshake_lane(client) : "name " + client.name;
}

std::optional<ClientSettings> Admission::settings_or_refuse(const ClientInfo& client, std::string_view connect_output) {
    Refusal refusal{"it has no file in client-config-dir, which ccd-exclusive demands"};
    try {
        if (auto settings = read_client_settings(desk_.machine, *desk_.config, client.name, connect_output))
            return settings;
    } catch (const Error& error) {
        refusal = {.reason = error.what(), .is_our_fault = true};
    }
    server_.refuse(client.id, refusal, desk_.now);
    return std::nullopt;
}

void Admission::on(const server::FindSettings& question) {
    const ClientId id = question.client->id;
    auto settings = settings_or_refuse(*question.client, {});
    records_[id].settings = settings;
    if (settings) server_.answer_settings(id, std::move(*settings), desk_.now);
}

void Admission::on(const server::Connect& question) {
    const server::Client& client = question.client;
    if (!has(Hook::client_connect)) return finish_connect(client, {{.success = true}});
    // Or a firewall script would open its rules to an address that the plugin before it has replaced.
    const auto follow_output = [this, client](const std::string& output) {
        if (auto settings = settings_or_refuse(*client, output))
            server_.answer_settings(client->id, *settings, desk_.now);
        return script_for(Hook::client_connect, *client).environment;
    };
    scripts_.run(
        lane_of(*client), {script_for(Hook::client_connect, *client)},
        [this, client](const Scripts::Verdict& result) { finish_connect(client, result); }, follow_output);
}

void Admission::finish_connect(const server::Client& client, const Scripts::Verdict& result) {
    const bool owes_disconnect = result.success || result.some_agreed;
    const auto found = records_.find(client->id);
    // It left while the script ran, and what the script set up must still be undone.
    if (found == records_.end()) return owes_disconnect ? run_disconnect(*client, {}) : void();
    Record& record = found->second;
    record.connect_ran = owes_disconnect;
    if (!result.success) return server_.refuse(client->id, refusal_by(result), desk_.now);
    record.connect_output = result.output;
    if (const auto login = login_outputs_.extract(client->id)) record.connect_output += '\n' + login.mapped();
    std::optional<ClientSettings> settings = std::exchange(record.settings, std::nullopt);
    if (!record.connect_output.empty()) settings = settings_or_refuse(*client, record.connect_output);
    if (settings) server_.answer_connect(client->id, std::move(*settings), desk_.now);
}

void Admission::on(const server::Joined& news) {
    save_due_ = std::min(save_due_, desk_.now + pool_saving_delay);
    if (desk_.config->scripts.management_judges) {
        known_to_management_.insert(news.client->id);
        tell_management(ClientNotice::Kind::established, script_for(Hook::client_connect, *news.client));
    }
    const auto record = records_.find(news.client->id);
    if (record == records_.end() || !record->second.reloaded_since) return;
    if (const auto settings = settings_or_refuse(*news.client, record->second.connect_output)) {
        server_.update_settings({{news.client->id, *settings}}, desk_.now);
    }
}

void Admission::on(const server::Left& news) {
    shed_due_ = std::min(shed_due_, desk_.now + shedding_delay);
    if (known_to_management_.erase(news.client->id) > 0) {
        tell_management(ClientNotice::Kind::departure, parting_script(*news.client, news.traffic));
    }
    const auto record = records_.extract(news.client->id);
    if (record.empty()) return;
    scripts_.abandon(handshake_lane(*news.client));
    if (record.mapped().connect_ran) run_disconnect(*news.client, news.traffic);
    for (const std::string& address : record.mapped().addresses) release(news.client, address);
}

void Admission::run_disconnect(const ClientInfo& client, const Traffic& traffic) {
    if (has(Hook::client_disconnect)) scripts_.run(lane_of(client), {parting_script(client, traffic)});
}

void Admission::note_reload() {
    for (auto& [id, record] : records_) record.reloaded_since = true;
}

std::map<ClientId, ClientSettings> Admission::reread_settings(const Config& config) const {
    std::map<ClientId, ClientSettings> all;
    server_.for_each_client([&](const ClientInfo& client, const Peer&) {
        const auto record = records_.find(client.id);
        if (record == records_.end()) return;
        all.emplace(client.id, read_client_settings(desk_.machine, config, client.name, record->second.connect_output)
                                   .value_or(ClientSettings{.disabled = true}));
    });
    return all;
}

std::vector<ClientReport> Admission::report_clients(const Switchboard& switchboard, Instant now) const {
    std::vector<ClientReport> reports;
    server_.for_each_client([&](const ClientInfo& client, const Peer& peer) {
        const PeerStats stats = peer.stats();
        ClientReport report{.id = client.id,
                            .peer_id = client.peer_id,
                            .name = client.shown_name(),
                            .username = client.user,
                            .remote = client.path.remote,
                            .transport = client.path.transport,
                            .cipher = client.cipher,
                            .traffic = stats.traffic,
                            .line = peer.line_stats(),
                            .connected_since = desk_.machine.unix_time(client.since),
                            .last_heard = desk_.machine.unix_time(std::max(client.since, stats.last_received)),
                            .version = program_of(client.peer_info),
                            .platform = std::string{client.peer_info.get("IV_PLAT")},
                            .rates = peer.rates(now)};
        if (client.ipv4) report.ipv4 = client.ipv4->local.address;
        if (client.ipv6) report.ipv6 = client.ipv6->local.address;
        for (const Network& route : switchboard.routes_of(peer)) {
            if (!client.is_own_address(route)) report.routes.push_back(route.to_string());
        }
        for (const MacAddress& mac : switchboard.stations_of(peer)) report.stations.push_back(hex_with_colons(mac));
        reports.push_back(std::move(report));
    });
    return reports;
}

}  // namespace vpn
