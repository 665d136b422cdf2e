#include "app/plugins/plugin.hpp"

#include <dlfcn.h>
#include <glob.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdio>
#include <map>

#include "app/plugins/interface.hpp"
#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "crypto/encoding.hpp"
#include "platform/files.hpp"
#include "platform/process/wiping.hpp"

namespace vpn::app {
namespace {

using platform::PluginCall;
using platform::PluginReply;

/// Debian's, Fedora's and Arch's, and that of a build from source.
constexpr std::array plugin_folders{"/usr/lib/*-linux-*/openvpn", "/usr/lib64/openvpn", "/usr/lib/openvpn",
                                    "/usr/local/lib/openvpn"};
constexpr std::size_t longest_plugin_output = std::size_t{256} << 10;

struct PluginEvent {
    Hook hook;
    abi::Event event;
    std::optional<abi::Event> again;  ///< asks for an answer that was deferred
};

constexpr std::array<PluginEvent, 13> plugin_events{{
    {Hook::up, abi::up},
    {Hook::down, abi::down},
    {Hook::route_up, abi::route_up},
    {Hook::route_pre_down, abi::route_pre_down},
    {Hook::ipchange, abi::ipchange},
    {Hook::tls_verify, abi::tls_verify},
    {Hook::user_pass_verify, abi::user_pass_verify},
    {Hook::challenge_response, abi::challenge_response},
    {Hook::tls_final, abi::tls_final},
    {Hook::client_connect, abi::client_connect, abi::client_connect_again},
    {Hook::client_connect_v2, abi::client_connect_v2, abi::client_connect_v2_again},
    {Hook::client_disconnect, abi::client_disconnect},
    {Hook::learn_address, abi::learn_address},
}};

/// Frees the list, and returns the directives in it.
std::string take_directives(abi::Pair* pairs) {
    std::string directives;
    while (pairs != nullptr) {
        abi::Pair* pair = std::exchange(pairs, pairs->next);
        if (pair->name != nullptr && pair->value != nullptr && std::string_view{pair->name} == "config") {
            directives.append(pair->value).push_back('\n');
        }
        for (void* part : std::initializer_list<void*>{pair->name, pair->value, pair}) std::free(part);
    }
    return directives;
}

/// OpenVPN 2.6 keeps CAP_NET_ADMIN under `user`, and so its plugins do. Programs that they run do not inherit it.
void take_on(const std::optional<platform::Account>& account) {
    if (!account || (::getuid() == account->uid && ::getgid() == account->gid)) return;
    const std::uint32_t kept = platform::has_net_admin() ? CAP_TO_MASK(CAP_NET_ADMIN) : 0;
    ::prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0);
    if (!platform::become(*account) || !platform::keep_only_capabilities(kept))
        throw platform::os_error("give up root");
}

/// An open module. Its faults are Errors that go on from "the plugin X".
class Plugin {
public:
    explicit Plugin(const platform::Command& command);
    Plugin(const Plugin&) = delete;
    Plugin& operator=(const Plugin&) = delete;
    ~Plugin();

    PluginReply answer(PluginCall call);

private:
    template <typename Function>
    [[nodiscard]] Function* find(const std::string& name) const {
        return reinterpret_cast<Function*>(::dlsym(library_, ("openvpn_plugin_" + name).c_str()));
    }
    /// Of the OpenSSL that the module was linked with, or else of ours.
    template <typename Function>
    [[nodiscard]] Function* find_in_openssl(const char* name) const {
        void* symbol = ::dlsym(library_, name);
        return reinterpret_cast<Function*>(symbol != nullptr ? symbol : ::dlsym(RTLD_DEFAULT, name));
    }

    void open();
    [[nodiscard]] bool takes(abi::Event event) const { return (events_ & (1U << event)) != 0; }
    [[nodiscard]] HookSet hooks() const;
    void* context_of(const std::optional<std::uint64_t>& client);
    void forget(const std::optional<std::uint64_t>& client);
    [[nodiscard]] std::shared_ptr<void> parse_certificate(std::string_view pem) const;
    int invoke(abi::Event event, const PluginCall& call, abi::Pair** pairs);

    // A plugin may keep pointers into what it was opened with.
    std::vector<std::string> words_;
    std::vector<char*> arguments_;
    std::vector<char*> environment_;
    void* library_ = nullptr;
    void* state_ = nullptr;
    unsigned events_ = abi::every_event;
    std::map<std::optional<std::uint64_t>, void*> contexts_;  ///< by client; the one with none is the tunnel's
};

Plugin::Plugin(const platform::Command& command)
    : words_{command.words}, environment_{platform::c_strings(command.environment)} {
    words_.front() = find_plugin(words_.front());
    arguments_ = platform::c_strings(words_);
    library_ = ::dlopen(words_.front().c_str(), RTLD_NOW);
    if (library_ == nullptr) throw Error{fmt::format("cannot be loaded: {}", ::dlerror()), ""};
    const auto has_any = [&](const std::string& name) {
        return find<void>(name + "_v1") != nullptr || find<void>(name + "_v2") != nullptr ||
               find<void>(name + "_v3") != nullptr;
    };
    if (!has_any("open") || !has_any("func")) throw Error{"is not an OpenVPN plugin", "check the path"};
    if (auto* needs = find<abi::Query>("min_version_required_v1"); needs != nullptr && needs() > abi::newest_version) {
        throw Error{fmt::format("needs version {} of the plugin interface", needs()),
                    "use a build for versions 1 to 3"};
    }
    auto* moment = find<abi::Query>("select_initialization_point_v1");
    if (moment != nullptr && moment() == abi::open_after_dropping_root) take_on(command.account);
    open();
    context_of(std::nullopt);
}

void Plugin::open() {
    abi::Pair* pairs = nullptr;
    bool opened = false;
    if (auto* open3 = find<abi::Open3>("open_v3")) {
        const abi::OpenInput in{
            events_, arguments_.data(), environment_.data(), abi::services(), abi::uses_openssl, "2.6.0", 2, 6, ".0"};
        abi::OpenOutput out{0, nullptr, &pairs};
        opened = open3(abi::layout_version, &in, &out) == abi::success;
        events_ = out.events;
        state_ = out.state;
    } else {
        auto* open2 = find<abi::Open2>("open_v2");
        state_ = open2 != nullptr ? open2(&events_, arguments_.data(), environment_.data(), &pairs)
                                  : find<abi::Open1>("open_v1")(&events_, arguments_.data(), environment_.data());
        opened = state_ != nullptr;
    }
    if (!opened) throw Error{"fails to open", "check its arguments, and any lines that it has logged"};
    if (!take_directives(pairs).empty()) {
        throw Error{"adds directives as it opens, which is not supported", "put them in the configuration"};
    }
    if ((events_ & ~abi::every_event) != 0) {
        throw Error{"wants a hook that OpenVPN 2.6 does not have, such as the packet filter", "use a newer build"};
    }
}

Plugin::~Plugin() {
    while (!contexts_.empty()) forget(std::prev(contexts_.end())->first);
    if (auto* close = find<abi::Close>("close_v1")) close(state_);
    std::fflush(nullptr);
}

HookSet Plugin::hooks() const {
    HookSet all = bit_of(Hook::started);
    if (find<abi::MakeClient>("client_constructor_v1") != nullptr) all |= bit_of(Hook::client_gone);
    for (const PluginEvent& row : plugin_events) {
        if (takes(row.event)) all |= bit_of(row.hook);
    }
    return all;
}

void* Plugin::context_of(const std::optional<std::uint64_t>& client) {
    auto* make = find<abi::MakeClient>("client_constructor_v1");
    if (make == nullptr) return nullptr;
    const auto [entry, is_new] = contexts_.try_emplace(client);
    if (is_new) entry->second = make(state_);
    return entry->second;
}

void Plugin::forget(const std::optional<std::uint64_t>& client) {
    const auto entry = contexts_.extract(client);
    auto* drop = find<abi::DropClient>("client_destructor_v1");
    if (entry && entry.mapped() != nullptr && drop != nullptr) drop(state_, entry.mapped());
}

std::shared_ptr<void> Plugin::parse_certificate(std::string_view pem) const {
    auto* parse = find_in_openssl<void*(void**, const std::uint8_t**, long)>("d2i_X509");
    auto* release = find_in_openssl<void(void*)>("X509_free");
    const std::optional<Buffer> der = crypto::from_base64(cut(cut(pem, '\n').second, '-').first);
    if (pem.empty() || !der || parse == nullptr || release == nullptr) return nullptr;
    const std::uint8_t* bytes = der->data();
    return {parse(nullptr, &bytes, std::ssize(*der)), release};
}

int Plugin::invoke(abi::Event event, const PluginCall& call, abi::Pair** pairs) {
    std::vector<char*> arguments = platform::c_strings(call.words);
    std::vector<char*> environment = platform::c_strings(call.environment);
    void* client = context_of(call.client);
    if (auto* call3 = find<abi::Call3>("func_v3")) {
        const std::shared_ptr<void> certificate = parse_certificate(call.certificate);
        const int depth = event == abi::tls_verify ? parse_number<int>(call.words.at(1)).value_or(-1) : -1;
        const abi::CallInput in{event, arguments.data(), environment.data(), state_, client, depth, certificate.get()};
        abi::CallOutput out{pairs};
        return call3(abi::layout_version, &in, &out);
    }
    auto* call2 = find<abi::Call2>("func_v2");
    return call2 != nullptr ? call2(state_, event, arguments.data(), environment.data(), client, pairs)
                            : find<abi::Call1>("func_v1")(state_, event, arguments.data(), environment.data());
}

PluginReply Plugin::answer(PluginCall call) {
    using Answer = PluginReply::Answer;
    take_on(call.account);
    if (call.hook == Hook::client_gone && call.client) forget(call.client);
    if (!call.hook || call.hook == Hook::started || call.hook == Hook::client_gone) return {Answer::yes, {}, hooks()};

    const auto* row = std::ranges::find(plugin_events, *call.hook, &PluginEvent::hook);
    if (row == plugin_events.end() || !takes(row->event))
        throw Error{"no longer takes this hook", "restart the tunnel"};
    call.words.at(0) = words_.front();
    abi::Pair* pairs = nullptr;
    const int status = invoke(call.is_repeat ? row->again.value() : row->event, call, &pairs);
    std::string directives = take_directives(pairs);
    std::fflush(nullptr);
    if (directives.size() > longest_plugin_output) throw Error{"gives more than 256 KiB of directives", ""};
    if (status == abi::success) return {Answer::yes, std::move(directives)};
    if (status == abi::deferred && row->again && takes(*row->again)) return {Answer::ask_again};
    // These are the ones that have a file to answer in.
    const bool may_defer = row->hook == Hook::user_pass_verify || row->hook == Hook::challenge_response ||
                           row->hook == Hook::client_connect;
    return {status == abi::deferred && may_defer ? Answer::later : Answer::no};
}

}  // namespace

std::string find_plugin(const std::string& name) {
    if (name.starts_with('/')) return name;
    glob_t found{};
    for (const char* pattern : plugin_folders) ::glob(pattern, found.gl_pathc == 0 ? 0 : GLOB_APPEND, nullptr, &found);
    const std::vector<std::string> folders{found.gl_pathv, found.gl_pathv + found.gl_pathc};
    ::globfree(&found);
    for (const std::string& folder : folders) {
        for (const std::string& path :
             {fmt::format("{}/plugins/{}", folder, name), fmt::format("{}/{}", folder, name)}) {
            if (platform::file_exists(path)) return path;
        }
    }
    throw Error{fmt::format("'{}' is not among OpenVPN's installed plugins", name),
                "install it, or give its path, starting with / or ./"};
}

void serve_plugin(const platform::Command& module, platform::Pipe& calls) {
    std::optional<Plugin> plugin;
    platform::repeat_wiping_stack([&] {
        const std::optional<platform::Message> message = calls.receive();
        if (!message) return false;
        PluginReply reply;
        try {
            if (!plugin) plugin.emplace(module);
            reply = plugin->answer(platform::codec::decode<PluginCall>(message->bytes).value());
        } catch (const std::exception& error) {
            std::fflush(nullptr);
            reply.text = error.what();
        }
        return calls.send({platform::codec::encode(reply)});
    });
}

}  // namespace vpn::app
