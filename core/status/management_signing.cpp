// A front end that holds our key: management-external-key and management-external-cert.

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/text.hpp"
#include "core/status/management.hpp"
#include "crypto/encoding.hpp"
#include "crypto/pki/authority.hpp"

namespace vpn {
namespace {

constexpr std::size_t most_remembered_signatures = 16;

/// Before version 3 the notice cannot say how to sign.
std::string signature_notice(const SignatureRequest& request, const FrontEndAbilities& can, unsigned version) {
    using Scheme = SignatureRequest::Scheme;
    const bool is_pss = request.scheme == Scheme::rsa_pss;
    const bool is_raw = can.raw && (is_pss ? !can.pss : request.scheme == Scheme::rsa_pkcs1 && !can.pkcs1);
    const bool is_whole = can.digest && !is_raw && version >= 3;
    const std::string data = crypto::to_base64(is_raw ? request.padded : is_whole ? request.message : request.digest);
    if (version < 3) return (version < 2 ? ">RSA_SIGN:" : ">PK_SIGN:") + data;
    if (is_raw) return fmt::format(">PK_SIGN:{},RSA_NO_PADDING", data);

    std::string method = is_pss                            ? "RSA_PKCS1_PSS_PADDING"
                         : request.scheme == Scheme::ecdsa ? "ECDSA"
                                                           : "RSA_PKCS1_PADDING";
    if (is_pss || is_whole) method += ",hashalg=" + request.hash;
    return fmt::format(">PK_SIGN:{},{}{}{}", data, method, is_pss ? ",saltlen=digest" : "",
                       is_whole ? ",data=message" : "");
}

/// Empty if the lines are of no use. A certificate may come as PEM, or without its first and last line.
Buffer read_key_answer(const std::string& lines, bool is_signature) {
    if (!is_signature && lines.find("-----BEGIN") != std::string::npos) return to_buffer(bytes_of(lines));
    Buffer data = crypto::from_base64(lines).value_or(Buffer{});
    if (is_signature || data.empty()) return data;
    return to_buffer(bytes_of(crypto::certificate_to_pem(data)));
}

}  // namespace

void Management::ask_key_holder(const ExternalKeyConfig& key, std::optional<SignatureRequest> signature,
                                std::function<void(KeyReply)> handler) {
    if (signature && signature->is_met_by) signature_checks_.push_front(signature->is_met_by);
    if (signature_checks_.size() > most_remembered_signatures) signature_checks_.pop_back();
    key_question_ = KeyQuestion{key, std::move(signature), std::move(handler)};
    for (ManagementDialogue* dialogue : dialogues_) {
        dialogue->has_key_question_ = false;
        dialogue->put_key_question();
    }
}

/// The form depends on the version, which a front end that has just arrived may be about to give.
void ManagementDialogue::put_key_question() {
    const std::optional<Management::KeyQuestion>& question = management_.key_question_;
    if (!admitted_ || !question || (question->signature && !version_) || std::exchange(has_key_question_, true)) return;
    reply(question->signature ? signature_notice(*question->signature, question->key.front_end.value(), *version_)
                              : ">NEED-CERTIFICATE:" + printable(question->key.certificate));
}

void ManagementDialogue::take_key_answer(Arguments arguments) {
    const std::string_view command = command_->name;
    std::optional<Management::KeyQuestion>& question = management_.key_question_;
    const bool is_signature = command != "certificate";
    if (!question || question->signature.has_value() != is_signature) {
        throw Error{fmt::format("The {} command is not currently available", command), ""};
    }
    Buffer data = read_key_answer(arguments[0], is_signature);
    // An answer does not name its request, so only the signature shows that it is late.
    const auto& checks = management_.signature_checks_;
    const auto met = std::ranges::find_if(checks, [&](const auto& is_met_by) { return is_met_by(data); });
    if (met != checks.begin() && met != checks.end()) {
        throw Error{fmt::format("{} command failed: it answers an earlier request", command), ""};
    }
    const auto handler = std::exchange(question, std::nullopt)->handler;
    if (data.empty()) {
        reply(fmt::format("ERROR: {} command failed", command));
        return handler({.text = fmt::format("the management client gave no {} in base64; see its log",
                                            is_signature ? "signature" : "certificate")});
    }
    reply(fmt::format("SUCCESS: {} command succeeded", command));
    handler({KeyReply::Outcome::done, std::move(data)});
}

}  // namespace vpn
