#include "platform/host/other_firewalls.hpp"

#include <net/if.h>
#include <netinet/in.h>
// The C library's definitions must come first.
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nf_tables_compat.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>

#include <map>

#include "core/base/log.hpp"
#include "platform/net/netlink.hpp"

namespace vpn::platform {
namespace {

struct TrialPacket {
    enum class Kind : std::uint8_t { outward, reply, query };

    Kind kind = Kind::outward;
    std::string device;
    IpAddress client;

    [[nodiscard]] std::uint8_t protocol() const { return client.is_v4() ? NFPROTO_IPV4 : NFPROTO_IPV6; }
};

struct ForeignChain {
    std::uint8_t family = 0;
    std::string table;
    std::string name;
};

int firewall_number(const NetlinkAttributes& attributes, int type) {
    return static_cast<int>(ntohl(attributes.u32(type)));
}

Bytes firewall_value(const NetlinkAttributes& attributes, int type) {
    return NetlinkAttributes{attributes.find(type)}.find(NFTA_DATA_VALUE);
}

NetlinkRequest firewall_dump(nf_tables_msg_types type, std::uint8_t family) {
    return {NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_DUMP, nfgenmsg{family, NFNETLINK_V0, 0}};
}

/// What one rule makes of a packet.
class RuleTrial {
public:
    RuleTrial(const TrialPacket& packet, Bytes expressions) : packet_{packet} {
        NetlinkAttributes{expressions}.for_each([&](int /*type*/, Bytes element) {
            const NetlinkAttributes expression{element.subspan(sizeof(nlattr))};
            follow(expression.text(NFTA_EXPR_NAME), NetlinkAttributes{expression.find(NFTA_EXPR_DATA)});
        });
    }

    [[nodiscard]] bool is_certain() const { return !fails_ && !has_unknown_test_; }
    [[nodiscard]] bool may_be_meant() const { return is_certain() || (!fails_ && singles_out_); }
    [[nodiscard]] int verdict() const { return verdict_; }
    /// Of a jump or a goto.
    [[nodiscard]] const std::string& chain() const { return chain_; }

private:
    void follow(const std::string& name, const NetlinkAttributes& data) {
        const std::string extension = name == "match" ? data.text(NFTA_MATCH_NAME) : "";
        if (name == "meta") {
            load_meta(firewall_number(data, NFTA_META_KEY));
        } else if (name == "payload") {
            load_header(firewall_number(data, NFTA_PAYLOAD_BASE), firewall_number(data, NFTA_PAYLOAD_OFFSET));
        } else if (name == "bitwise") {
            const Bytes mask = firewall_value(data, NFTA_BITWISE_MASK);
            loaded_.resize(std::min(loaded_.size(), mask.size()));
            for (std::size_t at = 0; at < loaded_.size(); ++at) loaded_[at] &= mask[at];
        } else if (name == "cmp") {
            compare(firewall_number(data, NFTA_CMP_OP), firewall_value(data, NFTA_CMP_DATA));
        } else if (name == "immediate" && firewall_number(data, NFTA_IMMEDIATE_DREG) == NFT_REG_VERDICT) {
            const NetlinkAttributes verdict{NetlinkAttributes{data.find(NFTA_IMMEDIATE_DATA)}.find(NFTA_DATA_VERDICT)};
            verdict_ = firewall_number(verdict, NFTA_VERDICT_CODE);
            chain_ = verdict.text(NFTA_VERDICT_CHAIN);
        } else if (name == "reject" || name == "target") {
            if (name == "reject" || data.text(NFTA_TARGET_NAME) == "REJECT") verdict_ = NF_DROP;
        } else if (name != "counter" && name != "log" && extension != "comment") {
            has_unknown_test_ = true;
            loaded_.clear();
            // Whoever asks for a connection's state lets its replies pass, be it by a map of verdicts.
            const bool asks_state = name == "ct" || extension == "conntrack" || extension == "state";
            if (!asks_state || packet_.kind != TrialPacket::Kind::reply) return;
            singles_out_ = true;
            verdict_ = NF_ACCEPT;
        }
    }

    void load_meta(int key) {
        const bool is_reply = packet_.kind == TrialPacket::Kind::reply;
        loaded_.clear();
        is_telling_ = key != NFT_META_NFPROTO;
        if (key == NFT_META_NFPROTO) {
            loaded_.push_back(packet_.protocol());
        } else if (key == (is_reply ? NFT_META_OIF : NFT_META_IIF)) {
            loaded_ = to_buffer(bytes_of_value(::if_nametoindex(packet_.device.c_str())));
        } else if (key == (is_reply ? NFT_META_OIFNAME : NFT_META_IIFNAME)) {
            loaded_ = to_buffer(bytes_of(packet_.device));
            loaded_.resize(IF_NAMESIZE);
        }
    }

    void load_header(int base, int offset) {
        const int source = packet_.client.is_v4() ? 12 : 8;
        const int client = packet_.kind == TrialPacket::Kind::reply ? source + packet_.client.bits() / 8 : source;
        loaded_.clear();
        is_telling_ = true;
        if (base == NFT_PAYLOAD_NETWORK_HEADER && offset == client) {
            loaded_ = to_buffer(packet_.client.bytes());
        } else if (base == NFT_PAYLOAD_TRANSPORT_HEADER && offset == 2 && packet_.kind == TrialPacket::Kind::query) {
            loaded_ = to_buffer(bytes_of_value(htons(53)));
        }
    }

    /// A shorter value is a prefix, such as `tun*` or a network of whole bytes.
    void compare(int operation, Bytes value) {
        if (value.size() > loaded_.size() || (operation != NFT_CMP_EQ && operation != NFT_CMP_NEQ)) {
            has_unknown_test_ = true;
            return;
        }
        const bool is_equal = std::equal(value.begin(), value.end(), loaded_.begin());
        fails_ = fails_ || is_equal != (operation == NFT_CMP_EQ);
        singles_out_ = singles_out_ || (is_equal && is_telling_);
    }

    const TrialPacket& packet_;
    Buffer loaded_;            ///< empty if we do not know
    bool is_telling_ = false;  ///< few other packets have that value
    bool fails_ = false;
    bool has_unknown_test_ = false;
    bool singles_out_ = false;
    int verdict_ = NFT_CONTINUE;
    std::string chain_;
};

/// NF_ACCEPT, NF_DROP, or NFT_RETURN if the chain does not decide.
int try_chain(const ForeignChain& chain, const TrialPacket& packet, int jumps_left = 16) {  // NOLINT(misc-no-recursion)
    std::vector<RuleTrial> rules;
    Netlink{NETLINK_NETFILTER}.ask(
        firewall_dump(NFT_MSG_GETRULE, chain.family)
            .text(NFTA_RULE_TABLE, chain.table)
            .text(NFTA_RULE_CHAIN, chain.name),
        [&](const NetlinkMessage& message) {
            const RuleTrial rule{packet, message.parse<nfgenmsg>().second.find(NFTA_RULE_EXPRESSIONS)};
            if (rule.may_be_meant()) rules.push_back(rule);
        });
    for (const RuleTrial& rule : rules) {
        int verdict = rule.verdict();
        if (!rule.chain().empty() && jumps_left > 0) {
            verdict = try_chain({chain.family, chain.table, rule.chain()}, packet, jumps_left - 1);
            if (verdict == NFT_RETURN && rule.verdict() == NFT_JUMP) continue;
        }
        if (verdict == NF_ACCEPT || (rule.is_certain() && (verdict == NF_DROP || verdict == NFT_RETURN)))
            return verdict;
    }
    return NFT_RETURN;
}

/// The packets are of one family, and all queries or none.
std::vector<ForeignChain> chains_that_drop(const std::vector<TrialPacket>& packets) {
    const int hook = packets.front().kind == TrialPacket::Kind::query ? NF_INET_LOCAL_IN : NF_INET_FORWARD;
    std::vector<ForeignChain> found;
    Netlink{NETLINK_NETFILTER}.ask(firewall_dump(NFT_MSG_GETCHAIN, NFPROTO_UNSPEC), [&](const NetlinkMessage& message) {
        const auto [header, attributes] = message.parse<nfgenmsg>();
        const ForeignChain chain{header.nfgen_family, attributes.text(NFTA_CHAIN_TABLE),
                                 attributes.text(NFTA_CHAIN_NAME)};
        if (chain.family != NFPROTO_INET && chain.family != packets.front().protocol()) return;
        if (firewall_number(NetlinkAttributes{attributes.find(NFTA_CHAIN_HOOK)}, NFTA_HOOK_HOOKNUM) != hook) return;
        if (chain.table.starts_with("vpn-")) return;
        const int policy = firewall_number(attributes, NFTA_CHAIN_POLICY);
        const auto is_dropped = [&](const TrialPacket& packet) {
            const int verdict = try_chain(chain, packet);
            return (verdict == NFT_RETURN ? policy : verdict) == NF_DROP;
        };
        if (std::ranges::any_of(packets, is_dropped)) found.push_back(chain);
    });
    return found;
}

/// Commands that put two rules first in the chain, which are given in the words of both iptables and nft.
std::string firewall_advice(const ForeignChain& chain, const std::string& device,
                            const std::array<const char*, 2>& for_iptables, const std::array<const char*, 2>& for_nft) {
    if (chain.table == "firewalld") return fmt::format("firewall-cmd --zone=trusted --add-interface={}", device);
    const auto both = [&](const std::string& command, const std::array<const char*, 2>& rules, const char* verdict) {
        return fmt::format("{0} {1} {3} {4}; {0} {2} {3} {4}", command, rules[0], rules[1], device, verdict);
    };
    const bool v4 = chain.family == NFPROTO_IPV4;
    if (chain.family != NFPROTO_INET && chain.table == "filter" && (chain.name == "FORWARD" || chain.name == "INPUT")) {
        return both(fmt::format("{} -I {}", v4 ? "iptables" : "ip6tables", chain.name), for_iptables, "-j ACCEPT");
    }
    const char* family = chain.family == NFPROTO_INET ? "inet" : v4 ? "ip" : "ip6";
    return both(fmt::format("nft insert rule {} {} {}", family, chain.table, chain.name), for_nft, "accept");
}

}  // namespace

void warn_of_forwarding_firewalls(const std::string& device, const std::vector<Network>& networks) {
    std::map<std::string, ForeignChain> by_advice;  // an inet chain may drop both families
    for (const Family family : {Family::v4, Family::v6}) {
        const auto first = std::ranges::find(networks, family, [](const Network& each) { return each.address.family; });
        if (first == networks.end()) continue;
        for (const ForeignChain& chain : chains_that_drop({{TrialPacket::Kind::outward, device, first->address},
                                                           {TrialPacket::Kind::reply, device, first->address}})) {
            by_advice.emplace(firewall_advice(chain, device, {"-i", "-o"}, {"iifname", "oifname"}), chain);
        }
    }
    for (const auto& [advice, chain] : by_advice) {
        log::warning("--nat: another firewall (table {}, chain {}) drops forwarded traffic; allow it with: {}",
                     chain.table, chain.name, advice);
    }
}

void warn_of_dns_firewalls(const std::string& device, const IpAddress& address) {
    for (const ForeignChain& chain : chains_that_drop({{TrialPacket::Kind::query, device, address}})) {
        log::warning("another firewall (table {}, chain {}) drops the clients' DNS queries; allow them with: {}",
                     chain.table, chain.name,
                     firewall_advice(chain, device, {"-p udp --dport 53 -i", "-p tcp --dport 53 -i"},
                                     {"udp dport 53 iifname", "tcp dport 53 iifname"}));
    }
}

}  // namespace vpn::platform
