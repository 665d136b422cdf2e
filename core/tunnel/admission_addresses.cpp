// The addresses of an Admission's clients, and what learn-address is told of them.
//
// A route is judged before it is granted, and meanwhile anybody may leave or be reloaded. So who holds an address is
// kept apart from whose the script believes it to be, and settle() tells the script whenever the two have parted.

#include <algorithm>

#include "core/base/log.hpp"
#include "core/tunnel/admission.hpp"

namespace vpn {
namespace {

std::string learnt_form(const Network& route) {
    return route.prefix == route.address.bits() ? route.address.to_string() : route.to_string();
}

}  // namespace

void Admission::on(const server::ApproveRoutes& question) {
    const server::Client& client = question.client;
    if (!has(Hook::learn_address)) return grant_routes(*client, question.routes);
    const auto record = records_.find(client->id);
    if (record == records_.end()) return;
    std::set<std::string> withdrawn = record->second.addresses;
    for (const Network& route : question.routes) withdrawn.erase(learnt_form(route));
    for (const std::string& address : withdrawn) release(client, address);
    record->second.unjudged.assign(question.routes.rbegin(), question.routes.rend());
    approve_next_route(client);
}

void Admission::approve_next_route(const server::Client& client) {
    const auto found = records_.find(client->id);
    if (found == records_.end() || !server_.has_client(client->id)) return;  // Left may be yet to come
    Record& record = found->second;
    for (; !record.unjudged.empty(); record.unjudged.pop_back()) {
        const Network route = record.unjudged.back();
        if (!record.addresses.insert(learnt_form(route)).second) {
            record.approved.push_back(route);
            continue;
        }
        return learn(client, learnt_form(route), [this, client, route](bool accepted) {
            const auto still = records_.find(client->id);
            if (still == records_.end()) return;
            still->second.unjudged.pop_back();
            if (accepted) still->second.approved.push_back(route);
            approve_next_route(client);
        });
    }
    const std::vector<Network> approved = std::exchange(record.approved, {});
    grant_routes(*client, approved);
    for (const Network& route : approved) hold(client, learnt_form(route));
}

void Admission::grant_routes(const ClientInfo& client, const std::vector<Network>& routes) {
    for (const Network& route : routes) tell_of_address(client, route);
    server_.answer_routes(client.id, routes, desk_.now);
}

void Admission::on(const server::MacLearnt& news) {
    const auto record = records_.find(news.client->id);
    if (!has(Hook::learn_address) || record == records_.end() || wants(news.client, news.address)) return;
    if (record->second.addresses.size() < 4 * desk_.config->server.max_routes_per_client)
        return hold(news.client, news.address);
    server_.refuse(news.client->id, {fmt::format("its address {} is one too many", news.address)}, desk_.now);
}

bool Admission::wants(const server::Client& client, const std::string& address) const {
    const auto record = client ? records_.find(client->id) : records_.end();
    return record != records_.end() && record->second.addresses.contains(address);
}

void Admission::hold(const server::Client& client, const std::string& address) {
    if (const server::Client former = std::exchange(learnt_[address].holder, client))
        records_.at(former->id).addresses.erase(address);
    records_.at(client->id).addresses.insert(address);
    settle(address);
}

void Admission::release(const server::Client& client, const std::string& address) {
    if (const auto record = records_.find(client->id); record != records_.end())
        record->second.addresses.erase(address);
    if (server::Client& holder = learnt_[address].holder; holder == client) holder.reset();
    settle(address);
}

void Admission::learn(const server::Client& client, const std::string& address, std::function<void(bool)> done) {
    Learnt& learnt = learnt_[address];
    Script script = script_for(Hook::learn_address, *client);
    script.arguments = {learnt.believed || !learnt.asking.empty() ? "update" : "add", address, client->name};
    learnt.asking.push_back(client);
    scripts_.run(address, {script}, [this, client, address, done = std::move(done)](const ScriptResult& result) {
        Learnt& latest = learnt_[address];
        if (const auto open = std::ranges::find(latest.asking, client); open != latest.asking.end()) {
            latest.asking.erase(open);
            if (result.success) latest.believed = client;
        }
        if (result.success) {
            settle(address);
        } else {
            log::limited(log::Level::warning, "{}: {} is not routed to it: {}", client->label(), address,
                         result.problem);
            release(client, address);
        }
        if (result.is_fault) server_.refuse(client->id, refusal_by(result), desk_.now);
        done(result.success);
    });
}

void Admission::settle(const std::string& address) {
    const auto [holder, believed, asking] = learnt_.at(address);
    const auto is_claiming = [&](const server::Client& client) { return wants(client, address); };
    if (is_claiming(believed) || std::ranges::any_of(asking, is_claiming)) return;
    if (holder) {
        if (!asking.empty()) return;
        return learn(holder, address, [this, id = holder->id, address](bool accepted) {
            // The address is in use, and only dropping the client can withdraw it.
            const std::string reason = fmt::format("its address {} is rejected by the learn-address script", address);
            if (!accepted) server_.refuse(id, {reason}, desk_.now);
        });
    }
    // Or whoever tried to take a MAC address would find it free the next time.
    const bool is_mac = desk_.config->device.type == DeviceType::tap;
    if (is_mac && believed && records_.contains(believed->id)) return hold(believed, address);
    if (const server::Client& last = asking.empty() ? believed : asking.back()) {
        Script script = script_for(Hook::learn_address, *last);
        script.arguments = {"delete", address};
        script.about.reset();  // to a plugin, the client may be gone by then
        scripts_.run(address, {script});
    }
    learnt_.erase(address);
}

}  // namespace vpn
