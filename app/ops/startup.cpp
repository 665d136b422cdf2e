#include "app/ops/startup.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <cstdlib>

#include "app/ops/control_client.hpp"
#include "app/ops/daemon.hpp"
#include "app/ops/log_output.hpp"
#include "app/ops/logging.hpp"
#include "app/ops/unix_socket.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "core/config/config.hpp"
#include "platform/files.hpp"
#include "platform/process/account.hpp"

namespace vpn::app {
namespace {

ManagementCallers find_management_callers(const ManagementConfig& config) {
    ManagementCallers callers;
    if (!config.client_user.empty()) callers.uid = platform::find_account(config.client_user, "").uid;
    if (!config.client_group.empty()) callers.gid = platform::find_account("", config.client_group).gid;
    return callers;
}

}  // namespace

Startup::Startup(const Config& config) : terminal_{::open("/dev/tty", O_RDWR | O_CLOEXEC | O_NOCTTY)} {
    const ProcessConfig& process = config.process;
    waits_for_tunnel_ = process.wait.has_value();
    if (config.management) management_callers_ = find_management_callers(*config.management);

    // With --wait a script has started us, and the variable is meant for that script.
    const char* notify_socket = waits_for_tunnel_ ? nullptr : ::secure_getenv("NOTIFY_SOCKET");
    if (notify_socket != nullptr && *notify_socket != '\0') {
        // Connected now, as the path may be out of reach after chroot.
        systemd_ = open_unix_socket(SOCK_DGRAM);
        if (!connect_unix(systemd_.get(), notify_socket)) {
            log::warning("{}", platform::os_error(fmt::format("reach NOTIFY_SOCKET '{}'", notify_socket)).what());
        }
    } else if (process.daemon) {
        parent_ = detach(process.wait);
    }

    try {
        control_socket_ = own_control_socket();
        platform::Fd first_stderr{::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
        if (open_log(config, static_cast<bool>(parent_)) && !parent_) first_stderr_ = std::move(first_stderr);
    } catch (const Error& error) {
        if (!parent_) throw;
        tell_parent(parent_, DaemonNews::failed, error.what());
        ::_exit(static_cast<int>(error.code()));
    }
    if (!parent_) return;
    set_warning_tap([this](log::Level, std::string_view text) { tell_parent(parent_, DaemonNews::warning, text); });
}

Startup::~Startup() {
    set_warning_tap({});
}

void Startup::ready() {
    tell_systemd("READY=1");
    if (!waits_for_tunnel_) release_starter();
}

void Startup::connected() {
    release_starter();
}

void Startup::set_status(std::string_view state, std::string_view obstacle) {
    tell_systemd(fmt::format("STATUS={}{}{}", state, obstacle.empty() ? "" : ": ", printable(obstacle)));
    if (parent_ && !obstacle.empty()) tell_parent(parent_, DaemonNews::obstacle, obstacle);
}

int Startup::fail(const Error& error) {
    log::error("{}", error.what());
    if (parent_) tell_parent(parent_, DaemonNews::failed, error.what());
    if (first_stderr_) LogOutput::file(std::move(first_stderr_)).write(log::Level::error, printable(error.what()));
    return static_cast<int>(error.code());
}

void Startup::release_starter() {
    if (!parent_) return;
    set_warning_tap({});
    tell_parent(parent_, DaemonNews::up);
    parent_ = {};
    terminal_ = {};
}

void Startup::tell_systemd(std::string_view message) const {
    if (systemd_) ::send(systemd_.get(), message.data(), message.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace vpn::app
