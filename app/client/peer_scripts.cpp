#include "app/client/peer_scripts.hpp"

#include "app/tunnel/script_environment.hpp"
#include "core/base/log.hpp"
#include "crypto/tls/identity.hpp"
#include "platform/host/host.hpp"

namespace vpn::app {

void PeerScripts::verify(const crypto::PeerIdentity& identity, const Endpoint& remote,
                         std::function<void(bool)> verdict) {
    platform::Environment environment;
    describe_process(environment, context_.config);
    describe_certificates(environment, identity);
    describe_endpoint(environment, "untrusted", remote);
    environment.emplace_back("common_name", identity.common_name());
    verification_ = std::make_shared<Verification>();
    verification_->verdict = std::move(verdict);
    for (std::size_t depth = 0; depth < identity.chain.size(); ++depth) {
        verification_->remaining.push_back(
            {platform::Hook::tls_verify, {std::to_string(depth), identity.chain[depth].subject}, environment});
    }
    verify_next();
}

void PeerScripts::verify_next() {
    std::vector<platform::Script>& remaining = verification_->remaining;
    if (remaining.empty()) return std::exchange(verification_, nullptr)->verdict(true);
    context_.host.run_script(remaining.back(), [this, weak = std::weak_ptr{verification_}](const auto& result) {
        const auto verification = weak.lock();
        if (!verification) return;
        verification->remaining.pop_back();
        if (result.success) return verify_next();
        log::warning("the tls-verify script {}", result.problem);
        verification_.reset();
        verification->verdict(false);
    });
}

void PeerScripts::peer_is_at(const Endpoint& endpoint, platform::Environment environment) {
    if (!context_.config.scripts.ipchange || std::exchange(last_endpoint_, endpoint) == endpoint) return;
    std::erase_if(environment, [](const auto& variable) { return variable.first.starts_with("trusted_"); });
    describe_endpoint(environment, "trusted", endpoint);
    const platform::Script script{platform::Hook::ipchange,
                                  {endpoint.address.to_string(), std::to_string(endpoint.port)},
                                  std::move(environment)};
    context_.host.run_script(script, [](const platform::ScriptResult& result) {
        if (!result.success) log::limited(log::Level::warning, "the ipchange script {}", result.problem);
    });
}

}  // namespace vpn::app
