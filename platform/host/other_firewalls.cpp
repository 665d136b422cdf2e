#include "platform/host/other_firewalls.hpp"

#include <net/if.h>
#include <netinet/in.h>
// The C library's definitions must come first.
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nf_tables_compat.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>

#include <set>

#include "core/base/format.hpp"
#include "core/base/text.hpp"
#include "platform/files.hpp"
#include "platform/net/netlink.hpp"

namespace vpn::platform {
namespace {

struct TrialPacket {
    enum class Kind : std::uint8_t { outward, reply, query, call, answer };

    Kind kind = Kind::outward;
    std::string device;
    IpAddress client;            ///< of a call, only the family is known
    std::uint16_t port = 0;      ///< that it is for
    std::uint8_t transport = 0;  ///< IPPROTO_*; 0 for any

    [[nodiscard]] bool is_forwarded() const { return kind == Kind::outward || kind == Kind::reply; }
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

NetlinkRequest firewall_dump(nf_tables_msg_types type, std::uint8_t family = NFPROTO_UNSPEC) {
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
    [[nodiscard]] bool may_be_meant() const {
        return is_certain() || (!fails_ && (singles_out_ || (packet_.transport != 0 && !asks_state_)));
    }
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
            asks_state_ = asks_state_ || asks_state;
            if (name == "lookup" && packet_.transport != 0 && !data.find(NFTA_LOOKUP_DREG).empty())
                verdict_ = NF_ACCEPT;
            if (!asks_state || (packet_.kind != TrialPacket::Kind::reply && packet_.kind != TrialPacket::Kind::answer))
                return;
            singles_out_ = true;
            verdict_ = NF_ACCEPT;
        }
    }

    void load_meta(int key) {
        const bool is_reply = packet_.kind == TrialPacket::Kind::reply;
        loaded_.clear();
        is_telling_ = key != NFT_META_NFPROTO && key != NFT_META_L4PROTO;
        if (key == NFT_META_NFPROTO) {
            loaded_.push_back(packet_.protocol());
        } else if (key == NFT_META_L4PROTO && packet_.transport != 0) {
            loaded_.push_back(packet_.transport);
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
        if (base == NFT_PAYLOAD_NETWORK_HEADER && offset == (packet_.client.is_v4() ? 9 : 6) &&
            packet_.transport != 0) {
            loaded_.push_back(packet_.transport);
            is_telling_ = false;
        } else if (base == NFT_PAYLOAD_NETWORK_HEADER && offset == client && packet_.kind != TrialPacket::Kind::call) {
            loaded_ = to_buffer(packet_.client.bytes());
        } else if (base == NFT_PAYLOAD_TRANSPORT_HEADER && offset == 2 && packet_.port != 0) {
            loaded_ = to_buffer(bytes_of_value(htons(packet_.port)));
            singles_out_ = singles_out_ || packet_.kind == TrialPacket::Kind::call;  // it may be sought in a set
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
    bool asks_state_ = false;
    bool singles_out_ = false;
    int verdict_ = NFT_CONTINUE;
    std::string chain_;
};

/// NF_ACCEPT, NF_DROP, or NFT_RETURN if the chain does not decide.
int try_chain(const ForeignChain& chain, const TrialPacket& packet, int jumps_left = 16) {  // NOLINT(misc-no-recursion)
    std::vector<RuleTrial> rules;
    NetlinkRequest dump = firewall_dump(NFT_MSG_GETRULE, chain.family);
    dump.text(NFTA_RULE_TABLE, chain.table).text(NFTA_RULE_CHAIN, chain.name);
    ask_netlink(NETLINK_NETFILTER, {dump}, [&](const NetlinkMessage& message) {
        const RuleTrial rule{packet, message.parse<nfgenmsg>().second.find(NFTA_RULE_EXPRESSIONS)};
        if (rule.may_be_meant()) rules.push_back(rule);
    });
    for (const RuleTrial& rule : rules) {
        int verdict = rule.verdict();
        if (!rule.chain().empty() && jumps_left > 0) {
            verdict = try_chain({chain.family, chain.table, rule.chain()}, packet, jumps_left - 1);
            if (verdict == NFT_RETURN && rule.verdict() == NFT_JUMP) continue;
        }
        if (rule.verdict() == NFT_RETURN && packet.transport != 0) return NFT_RETURN;
        if (verdict == NF_ACCEPT || (rule.is_certain() && (verdict == NF_DROP || verdict == NFT_RETURN)))
            return verdict;
    }
    return NFT_RETURN;
}

/// The packets are of one family, and all forwarded or none.
std::vector<ForeignChain> chains_that_drop(const std::vector<TrialPacket>& packets) {
    const int hook = packets.front().is_forwarded() ? NF_INET_FORWARD : NF_INET_LOCAL_IN;
    std::vector<ForeignChain> found;
    ask_netlink(NETLINK_NETFILTER, {firewall_dump(NFT_MSG_GETCHAIN)}, [&](const NetlinkMessage& message) {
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

/// The tests of a rule that would let packets through, in the words of both programs.
struct OpeningRule {
    std::string for_iptables;
    std::string for_nft;
};

/// Commands that put the rules first in the chain.
std::string firewall_advice(const ForeignChain& chain, const TrialPacket& packet,
                            const std::vector<OpeningRule>& rules) {
    if (chain.table == "firewalld" && packet.kind == TrialPacket::Kind::call)
        return fmt::format("firewall-cmd --add-port={}/{}", packet.port,
                           packet.transport == IPPROTO_TCP ? "tcp" : "udp");
    if (chain.table == "firewalld") return fmt::format("firewall-cmd --zone=trusted --add-interface={}", packet.device);
    const bool v4 = chain.family == NFPROTO_IPV4;
    const bool is_iptables =
        chain.family != NFPROTO_INET && chain.table == "filter" && (chain.name == "FORWARD" || chain.name == "INPUT");
    const char* family = chain.family == NFPROTO_INET ? "inet" : v4 ? "ip" : "ip6";
    std::vector<std::string> commands;
    for (const OpeningRule& rule : rules) {
        commands.push_back(
            is_iptables
                ? fmt::format("{} -I {} {} -j ACCEPT", v4 ? "iptables" : "ip6tables", chain.name, rule.for_iptables)
                : fmt::format("nft insert rule {} {} {} {} accept", family, chain.table, chain.name, rule.for_nft));
    }
    return join(commands, "; ");
}

std::vector<std::string> obstacles_to(const std::vector<TrialPacket>& packets, std::string_view complaint,
                                      const std::vector<OpeningRule>& rules) {
    std::vector<std::string> sentences;
    for (const ForeignChain& chain : chains_that_drop(packets)) {
        sentences.push_back(fmt::format("another firewall (table {}, chain {}) drops {} with: {}", chain.table,
                                        chain.name, complaint, firewall_advice(chain, packets.front(), rules)));
    }
    return sentences;
}

}  // namespace

bool can_read_firewalls() {
    return ask_netlink(NETLINK_NETFILTER, {firewall_dump(NFT_MSG_GETTABLE)}) == 0 &&
           try_read_file("/proc/net/ip_tables_names").value_or("").find("filter") == std::string::npos;
}

std::vector<std::string> obstacles_to_forwarding(const std::string& device, const std::vector<Network>& networks) {
    std::set<std::string> found;  // an inet chain may drop both families
    for (const Family family : {Family::v4, Family::v6}) {
        const auto first = std::ranges::find(networks, family, [](const Network& each) { return each.address.family; });
        if (first == networks.end()) continue;
        std::ranges::move(obstacles_to({{TrialPacket::Kind::outward, device, first->address},
                                        {TrialPacket::Kind::reply, device, first->address}},
                                       "forwarded traffic; allow it",
                                       {{"-i " + device, "iifname " + device}, {"-o " + device, "oifname " + device}}),
                          std::inserter(found, found.end()));
    }
    return {found.begin(), found.end()};
}

std::vector<std::string> obstacles_to_queries(const std::string& device, const IpAddress& address) {
    return obstacles_to({{TrialPacket::Kind::query, device, address, 53}}, "the clients' DNS queries; allow them",
                        {{"-p udp --dport 53 -i " + device, "udp dport 53 iifname " + device},
                         {"-p tcp --dport 53 -i " + device, "tcp dport 53 iifname " + device}});
}

std::vector<std::string> obstacles_to_callers(const std::string& uplink, Transport transport, const Endpoint& local) {
    const bool is_tcp = transport == Transport::tcp;
    const char* name = is_tcp ? "tcp" : "udp";
    const auto protocol = static_cast<std::uint8_t>(is_tcp ? IPPROTO_TCP : IPPROTO_UDP);
    return obstacles_to(
        {{TrialPacket::Kind::call, uplink, local.address, local.port, protocol}},
        fmt::format("what comes for {} port {}; allow it", to_upper(name), local.port),
        {{fmt::format("-p {} --dport {}", name, local.port), fmt::format("{} dport {}", name, local.port)}});
}

std::vector<std::string> obstacles_to_answers(const std::string& device, const IpAddress& far_end) {
    const auto protocol = static_cast<std::uint8_t>(far_end.is_v4() ? int{IPPROTO_ICMP} : int{IPPROTO_ICMPV6});
    return obstacles_to({{TrialPacket::Kind::answer, device, far_end, 0, protocol}},
                        "what comes out of the tunnel; allow it", {{"-i " + device, "iifname " + device}});
}

}  // namespace vpn::platform
