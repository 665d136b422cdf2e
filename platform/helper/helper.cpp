#include "platform/helper/helper.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <set>

#include "core/base/format.hpp"
#include "platform/helper/checks.hpp"
#include "platform/helper/script_queue.hpp"
#include "platform/host/caller_notes.hpp"
#include "platform/host/kernel_settings.hpp"
#include "platform/host/kill_switch.hpp"
#include "platform/host/leftovers.hpp"
#include "platform/host/name_service.hpp"
#include "platform/host/network_setup.hpp"
#include "platform/net/sockets.hpp"
#include "platform/process/wiping.hpp"
#include "platform/runtime_directory.hpp"

namespace vpn::platform {
namespace {

/// A plugin may write without end, and the lines must fit one reply.
constexpr std::size_t most_log_bytes = std::size_t{4} << 20;

/// A folder's descriptor would lead out of a chroot, and a device's to who knows what.
Fd open_plain_file(const std::string& path) {
    Fd file{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
    if (!file && (errno == ENOENT || errno == ENAMETOOLONG)) return {};
    struct stat status {};
    if (!file || ::fstat(file.get(), &status) != 0) throw os_error("read " + path);
    if (!S_ISREG(status.st_mode) && path != "/dev/null") {
        throw Error{fmt::format("cannot read {} again: it is not a plain file", path), "name one"};
    }
    return file;
}

void write_in_place_or_replace(const std::string& named, std::string_view content, mode_t mode) {
    // The folder is often the unprivileged user's, who could otherwise have root overwrite any file.
    const std::string path = follow_safe_link(named);
    struct stat old {};
    const bool exists = ::lstat(path.c_str(), &old) == 0;
    if (exists && (!S_ISREG(old.st_mode) || ::access(folder_of(path).c_str(), W_OK) != 0))
        return overwrite_file(path, content);
    replace_file(path, content, exists ? old.st_mode & 0666 : mode, Durability::cached);
}

class Helper {
public:
    Helper(Pipe& requests, const Pipe& doorbell, const HelperSetup& setup)
        : requests_{requests}, doorbell_{doorbell}, setup_{setup} {}

    void serve() {
        log::set_level(log::Level::debug);
        log::set_sink([this](const log::Line& line) { keep_for_reply(line); });
        repeat_wiping_stack([this] { return take_turn() && !finished_; });
        // With nobody left to pass the log to, only the worst is written, where scripts write.
        log::set_level(log::Level::warning);
        log::set_sink([](const log::Line& line) {
            const std::string text = fmt::format("vpn helper: {}\n", line.text);
            std::ignore = ::write(STDERR_FILENO, text.data(), text.size());
        });
        if (!finished_) clean_up();
    }

private:
    /// False if the main process has gone.
    bool take_turn() {
        ring_for_news();
        std::vector<pollfd> watched{{requests_.fd(), POLLIN, 0}};
        if (network_) network_->add_watches(watched);
        const bool scripts_ran = scripts_.may_change_host();
        scripts_.wait(watched, network_ ? network_->next_repair() : never);
        if (network_) network_->follow_host(watched, scripts_ran);
        if (watched[0].revents == 0) return true;
        std::optional<Message> message = requests_.receive();
        return message && requests_.send(reply_to(std::move(*message)));
    }

    /// Log lines travel with the reply to whatever is asked next.
    void keep_for_reply(const log::Line& line) {
        if (log_bytes_ > most_log_bytes) return;
        log_bytes_ += sizeof(log_.back()) + line.text.size();
        log_.emplace_back(line.level, line.text);
        if (log_bytes_ > most_log_bytes)
            log_.emplace_back(log::Level::warning, "log lines were lost: too many at once");
    }

    void ring_for_news() {
        if (rung_ || (!scripts_.has_results() && log_.empty())) return;
        ::send(doorbell_.fd(), "!", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        rung_ = true;
    }

    Message reply_to(Message message) {
        incoming_ = std::move(message.fds);
        HelperResponse response;
        try {
            const std::optional<Request> request = decode_request(message.bytes);
            if (!request) throw Error{"the helper refuses a malformed request", ""};
            // Or the sender would choose what a path such as /dev/fd/63 leads to.
            if (!incoming_.empty() && !std::holds_alternative<request::ShareOutput>(*request)) {
                throw Error{"the helper refuses descriptors with this request", ""};
            }
            check_request(*request, policy_);
            std::visit([&](const auto& known) { response.reply = this->answer_to(known); }, *request);
        } catch (const std::exception& error) {
            response.refusal.emplace(error.what(), error_of(error).code());
        }
        incoming_.clear();
        response.descriptors = static_cast<std::uint32_t>(outgoing_.size());
        response.log = std::exchange(log_, {});
        log_bytes_ = 0;
        return {codec::encode(response), std::exchange(outgoing_, {})};
    }

    template <typename Known>
    std::string answer_to(const Known& request) {
        if constexpr (requires { typename Known::Reply; }) {
            return std::string{text_of(codec::encode<typename Known::Reply>(handle(request)))};
        } else {
            handle(request);
            return {};
        }
    }

    // Requests reach these only after check_request, so there is a policy, and a network_ if it names a device.
    const Policy& policy() { return policy_.value(); }    // NOLINT(bugprone-unchecked-optional-access)
    NetworkSetup& network() { return network_.value(); }  // NOLINT(bugprone-unchecked-optional-access)
    std::string locate(const std::string& path) { return absolute_path(path, policy().working_directory); }

    void adopt(Policy fresh) {
        if (fresh.device && (fresh.routes || fresh.nat || fresh.kill_switch) && !has_net_admin()) {
            throw Error{"a tunnel needs the privilege to configure the network",
                        "run it with sudo, or grant CAP_NET_ADMIN", ExitCode::no_privilege};
        }
        if (fresh.device && !network_) network_.emplace(setup_.private_folder);
        if (policy_) {
            fresh.name = policy_->name;
            fresh.pid = policy_->pid;
            fresh.pid_file = policy_->pid_file;
            fresh.unix_sockets = policy_->unix_sockets;
        }
        if (fresh.device && fresh.kill_switch && !kill_switch_) kill_switch_.emplace(fresh.name, network().tables());
        if (network_) network_->adopt(fresh);
        former_policy_ = std::exchange(policy_, std::move(fresh));
    }

    void handle(const request::SetPolicy& set) {
        adopt(set.policy);
        if (!policy().claim_file.empty()) files_to_remove_.insert(policy().claim_file);
    }
    void handle(const request::ReloadPolicy&) {
        // The child reads the keys along with the rest, and takes them with it.
        const Message made =
            compute_in_child([&] { return Message{encode_request(request::SetPolicy{setup_.policy_source()})}; });
        adopt(std::get<request::SetPolicy>(decode_request(made.bytes).value_or(request::Finish{})).policy);
    }
    void handle(const request::SwapPolicy&) {
        if (!former_policy_) throw Error{"the helper has no earlier policy to go back to", ""};
        adopt(*former_policy_);
    }
    void handle(const request::ShareOutput&) {
        if (incoming_.size() != 2) throw Error{"the helper needs two descriptors for its output", ""};
        ::dup2(incoming_[0].get(), STDOUT_FILENO);
        ::dup2(incoming_[1].get(), STDERR_FILENO);
    }

    void handle(const request::OpenFile& file) {
        const std::string path = locate(file.path);
        if (Fd opened = open_plain_file(path)) return outgoing_.push_back(std::move(opened));
        if (std::ranges::count(policy().readable_folders, folder_of(file.path)) == 0) return;
        // A client without a file is held to nothing, so a link or a folder that has gone must not pass for that.
        if (is_link(path) || !file_exists(folder_of(path))) throw os_error("read " + path, ENOENT);
    }
    std::vector<std::string> handle(const request::ListFolder& folder) {
        if (!file_exists(locate(folder.path))) throw os_error("list '" + folder.path + "'", ENOENT);
        return list_directory(locate(folder.path));
    }
    void handle(const request::WriteFile& file) {
        write_in_place_or_replace(locate(file.path), file.content, private_file);
    }
    void handle(const request::WritePidFile&) {
        const std::string path = locate(policy().pid_file);
        write_in_place_or_replace(path, fmt::format("{}\n", policy().pid), public_file);
        files_to_remove_.insert(path);
    }
    void handle(const request::NoteCaller& note) {
        note.caller ? callers_.add(locate(policy().caller_folder), note.source, *note.caller)
                    : callers_.remove(note.source);
    }

    void handle(const request::OpenSockets& open) {
        const std::uint32_t mark = network_ && has_net_admin() ? network_->journal().mark() : policy().mark;
        outgoing_ = make_sockets(open.socket, {mark, policy().bind_device});
        const SocketRequest& socket = open.socket;
        if (network_ && socket.for_tunnel && socket.local.port != 0)
            network_->spare_port(socket.transport, socket.local.port);
    }
    void handle(const request::ListenUnix& socket) {
        const std::string path = locate(socket.path);
        // Whoever may use the control socket may stop the tunnel, whatever the main process asks for.
        const bool is_control = path.starts_with(runtime_directory() + "/");
        if (is_control) make_runtime_directory();
        outgoing_.push_back(make_unix_listener(path, socket.world_writable && !is_control));
        files_to_remove_.insert(path);
    }

    OpenedDevice handle(const request::OpenDevice& open) {
        return network().open_device(open.queues, open.settings, outgoing_);
    }
    void handle(const request::ReleaseDevice& release) {
        if (network_) network_->release_device(release.hold && policy().device);
    }
    void handle(const request::SetLink& set) { network().set_link(set.settings); }
    std::uint64_t handle(const request::DeviceDrops&) { return network_ ? network_->device_drops() : 0; }
    void handle(const request::SetAddresses& set) { network().set_addresses(set.addresses); }
    void handle(const request::SetRoutes& set) { network().set_routes(set.routes); }
    void handle(const request::SpareServer& spare) {
        if (network_) network_->spare_server(spare.server, spare.alone);
    }
    std::vector<Endpoint> handle(const request::SpareNameServers&) {
        return network_ ? network_->spare_name_servers() : host_name_servers();
    }
    void handle(const request::SetDns& set) { network().set_dns(set.settings); }
    void handle(const request::SetNat& set) { network().set_nat(set.networks); }
    void handle(const request::CheckForwarding& check) {
        warn_unless_forwarded(network().journal(), network().device_name(), check.networks);
    }
    void handle(const request::OpenNameSockets& open) {
        outgoing_ = open_name_sockets(network().device_name(), open.address);
    }
    static std::vector<Endpoint> handle(const request::ListNameServers&) {
        return listed_name_servers(try_read_file(system_resolv_conf).value_or(""));
    }
    static std::optional<IpAddress> handle(const request::DefaultGateway& ask) {
        return find_default_gateway(ask.family);
    }

    void handle(const request::EngageKillSwitch& engage) {
        if (!kill_switch_) kill_switch_.emplace(policy().name, network().tables());
        kill_switch_->engage(network().journal().outer_marks(), engage.servers);
    }
    void handle(const request::LiftKillSwitch&) {
        if (kill_switch_) lift_kill_switch(policy().name);
        kill_switch_.reset();
    }
    std::optional<std::vector<KnownServer>> handle(const request::InheritedServers&) {
        return kill_switch_servers(policy().name);
    }

    std::vector<HookSet> handle(const request::OpenPlugins& open) {
        return scripts_.open_plugins(open.environment, policy(), setup_.plugin_main);
    }
    void handle(const request::RunScript& run) { scripts_.add(run.id, run.script, policy()); }
    void handle(const request::CancelScript& cancel) { scripts_.cancel(cancel.id, cancel.kill); }
    void handle(const request::SetPartingScripts& parting) { parting_scripts_ = parting.scripts; }
    std::vector<FinishedScript> handle(const request::CollectScripts&) {
        rung_ = false;
        return scripts_.take_results();
    }

    void handle(const request::Finish&) {
        finished_ = true;
        clean_up();
    }

    /// The network comes first: until it is undone, the host is cut off and no script could reach anything.
    void clean_up() {
        kill_switch_.reset();
        network_.reset();
        callers_.clear();
        for (const std::string& path : files_to_remove_) {
            struct stat status {};
            const bool ours =
                ::lstat(path.c_str(), &status) == 0 && (S_ISREG(status.st_mode) || S_ISSOCK(status.st_mode));
            try {
                if (ours) remove_file(path);
            } catch (const Error& error) {
                log::info("{}", error.what());
            }
        }
        if (setup_.private_folder) remove_folder(*setup_.private_folder);
        if (!policy_) return;
        scripts_.wind_down(policy_->script_time_limit);
        for (const Script& script : parting_scripts_) {
            const ScriptResult result = scripts_.run_and_wait(script, *policy_);
            if (!result.success)
                log::warning("the {} {} {}", script_type(script.hook), script.plugin ? "plugin" : "script",
                             result.problem);
        }
        scripts_.close_plugins();
    }

    Pipe& requests_;
    const Pipe& doorbell_;
    const HelperSetup& setup_;

    std::optional<Policy> policy_;
    std::optional<Policy> former_policy_;
    std::optional<NetworkSetup> network_;
    std::optional<KillSwitch> kill_switch_;  ///< until it is lifted, though a reload may no longer want it
    ScriptQueue scripts_;
    std::vector<Script> parting_scripts_;
    std::set<std::string> files_to_remove_;
    CallerNotes callers_;

    std::vector<Fd> incoming_;
    std::vector<Fd> outgoing_;
    decltype(HelperResponse::log) log_;
    std::size_t log_bytes_ = 0;
    bool rung_ = false;
    bool finished_ = false;
};

}  // namespace

void serve_requests(Pipe& requests, const Pipe& doorbell, const HelperSetup& setup) {
    Helper{requests, doorbell, setup}.serve();
}

}  // namespace vpn::platform
