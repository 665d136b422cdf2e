#include <fcntl.h>

#include <map>

#include "platform/files.hpp"
#include "platform/helper/helper_process.hpp"
#include "platform/net/namespaces.hpp"

namespace vpn::platform {
namespace {

/// The parts of a policy for the two helpers of `vpn exec`.
Policy outside_part(Policy policy) {
    policy.device = policy.routes = policy.dns = policy.nat = policy.kill_switch = false;
    return policy;
}

Policy inside_part(const Policy& whole) {
    return {whole.name,        whole.working_directory, whole.device, whole.tap,
            whole.device_name, whole.device_node,       whole.routes, whole.dns};
}

/// Passes each call to a helper.
class HelperHost final : public Host {
public:
    explicit HelperHost(const PolicySource& source) : helper_{{source}} {}
    HelperHost(const NetworkNamespace& network, const std::string& folder, const PolicySource& source)
        : helper_{{[&] { return outside_part(source()); }}} {
        inside_.emplace(HelperSetup{[&] { return inside_part(source()); }, folder}, [&] { network.enter(); });
    }

    void set_policy(const Policy& policy) override {
        if (inside_) inside_->call(request::SetPolicy{inside_part(policy)});
        helper_.call(request::SetPolicy{inside_ ? outside_part(policy) : policy});
    }
    void reload_policy() override {
        helper_.call(request::ReloadPolicy{});
        if (inside_) inside_->call(request::ReloadPolicy{});
    }
    void swap_policy() override {
        helper_.call(request::SwapPolicy{});
        if (inside_) inside_->call(request::SwapPolicy{});
    }
    void share_output() override {
        std::vector<Fd> output;
        for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) output.emplace_back(::fcntl(fd, F_DUPFD_CLOEXEC, 0));
        if (output[0] && output[1]) helper_.call(request::ShareOutput{}, std::move(output));
    }

    Fd open_file(const std::string& path) override {
        std::vector<Fd> files = helper_.call(request::OpenFile{path}).fds;
        return files.empty() ? Fd{} : std::move(files.front());
    }
    std::vector<std::string> list_folder(const std::string& path) override {
        return ask<std::vector<std::string>>(request::ListFolder{path});
    }
    void write_file(const std::string& path, std::string_view content, bool world_readable) override {
        helper_.call(request::WriteFile{path, std::string{content}, world_readable});
    }
    void remove_at_exit(const std::string& path) override { helper_.call(request::RemoveAtExit{path}); }

    std::vector<Fd> open_sockets(const SocketRequest& socket) override {
        return helper_.call(request::OpenSockets{socket}).fds;
    }
    Fd listen_unix(const std::string& path, bool world_writable) override {
        return std::move(helper_.call(request::ListenUnix{path, world_writable}).fds.at(0));
    }

    Device open_device(int queues, const LinkSettings& settings) override {
        HelperProcess::Response response = network().call(request::OpenDevice{queues, settings});
        const auto& device = std::get<OpenedDevice>(response.answer);
        return {device.name, inside_ ? -1 : device.index, std::move(response.fds)};
    }
    void release_device() override { network().call(request::ReleaseDevice{}); }
    void set_link(const LinkSettings& settings) override { network().call(request::SetLink{settings}); }
    std::uint64_t device_drops() override {
        return std::get<std::uint64_t>(network().call(request::DeviceDrops{}).answer);
    }

    void set_addresses(const std::vector<InterfaceAddress>& addresses) override {
        network().call(request::SetAddresses{addresses});
    }
    void set_routes(const Routes& routes) override { network().call(request::SetRoutes{routes}); }
    void set_dns(const DnsSettings& settings) override { network().call(request::SetDns{settings}); }
    void set_nat(const std::vector<Network>& networks) override { network().call(request::SetNat{networks}); }
    std::optional<Gateway> default_gateway(Family family) override {
        return ask<std::optional<Gateway>>(request::DefaultGateway{family});
    }

    void engage_kill_switch(const std::vector<KnownServer>& servers) override {
        helper_.call(request::EngageKillSwitch{servers});
    }
    void lift_kill_switch() override { helper_.call(request::LiftKillSwitch{}); }
    std::optional<std::vector<KnownServer>> inherited_servers() override {
        return ask<std::optional<std::vector<KnownServer>>>(request::InheritedServers{});
    }

    std::uint64_t run_script(const Script& script, ScriptHandler done) override {
        helper_.call(request::RunScript{++last_script_, script});
        handlers_[last_script_] = std::move(done);
        return last_script_;
    }
    void cancel_script(std::uint64_t number) override { helper_.call(request::CancelScript{number}); }
    ScriptResult run_script_and_wait(const Script& script) override {
        return ask<std::vector<FinishedScript>>(request::RunScriptAndWait{script}).at(0).result;
    }
    void set_parting_scripts(const std::vector<Script>& scripts) override {
        helper_.call(request::SetPartingScripts{scripts});
    }

    [[nodiscard]] int event_fd() const override { return helper_.doorbell(); }
    void dispatch_events() override {
        helper_.silence_doorbell();
        for (const FinishedScript& script : ask<std::vector<FinishedScript>>(request::CollectScripts{})) {
            const auto handler = handlers_.extract(script.id);
            if (handler && handler.mapped()) handler.mapped()(script.result);
        }
    }

private:
    HelperProcess& network() { return inside_ ? *inside_ : helper_; }
    template <typename Result>
    Result ask(const Request& request) {
        return std::get<Result>(helper_.call(request).answer);
    }

    HelperProcess helper_;
    std::optional<HelperProcess> inside_;
    std::map<std::uint64_t, ScriptHandler> handlers_;
    std::uint64_t last_script_ = 0;
};

}  // namespace

std::unique_ptr<Host> start_helper(const PolicySource& source) {
    return std::make_unique<HelperHost>(source);
}

std::unique_ptr<Host> start_helper_for(const NetworkNamespace& network, const std::string& folder,
                                       const PolicySource& source) {
    return std::make_unique<HelperHost>(network, folder, source);
}

}  // namespace vpn::platform
