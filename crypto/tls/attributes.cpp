#include "crypto/tls/attributes.hpp"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <algorithm>

#include "core/base/format.hpp"
#include "core/base/text.hpp"

namespace vpn::crypto {
namespace {

ASN1_OBJECT* attribute_named(const std::string& name, const TlsOption& option) {
    ASN1_OBJECT* object = OBJ_txt2obj(name.c_str(), 0);
    ERR_clear_error();
    if (object != nullptr) return object;
    throw ConfigError{option.where, fmt::format("'{}' is no part of a certificate", printable(option.value)),
                      "give an OID, or a name such as CN or emailAddress"};
}

/// OpenVPN 2.6 reads `ou` as `OU`.
std::string in_usual_case(const std::string& name) {
    const std::string upper = to_upper(name);
    return name == to_lower(name) && OBJ_sn2nid(upper.c_str()) != NID_undef ? upper : name;
}

std::vector<std::string> subject_values(const X509* certificate, const ASN1_OBJECT* field) {
    const X509_NAME* subject = X509_get_subject_name(certificate);
    std::vector<std::string> values;
    for (int at = -1; (at = X509_NAME_get_index_by_OBJ(subject, field, at)) >= 0;) {
        values.push_back(field_value(X509_NAME_get_entry(subject, at)).value_or(""));
    }
    return values;
}

std::vector<std::string> mail_addresses(const X509* certificate, const ASN1_OBJECT* extension) {
    const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names{
        static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate, OBJ_obj2nid(extension), nullptr, nullptr))};
    std::vector<std::string> addresses;
    for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
        const GENERAL_NAME* name = sk_GENERAL_NAME_value(names.get(), i);
        if (name->type != GEN_EMAIL) continue;
        const ASN1_STRING* text = name->d.rfc822Name;
        addresses.emplace_back(
            text_of({ASN1_STRING_get0_data(text), static_cast<std::size_t>(ASN1_STRING_length(text))}));
    }
    return addresses;
}

std::string serial_as_name(const CertificateInfo& info) {
    std::string digits = to_upper(info.serial_hex);
    std::erase(digits, ':');
    return (info.serial.starts_with('-') ? "0x-" : "0x") + digits;
}

std::optional<std::string> extension_text(const X509* certificate, const ASN1_OBJECT* wanted) {
    auto* extension = X509_get_ext(certificate, X509_get_ext_by_OBJ(certificate, wanted, -1));
    const Bio bio{ensured(BIO_new(BIO_s_mem()))};
    if (extension == nullptr || X509V3_EXT_print(bio.get(), extension, 0, 0) <= 0) return std::nullopt;
    std::string text{written_text(bio)};
    std::ranges::replace(text, '\n', '?');  // as OpenVPN parts the lines
    return text;
}

std::optional<std::string> tracked_value(const X509* certificate, const CertificateInfo& info,
                                         const ASN1_OBJECT* wanted) {
    if (OBJ_obj2nid(wanted) == NID_sha1) return to_upper(format_fingerprint(info.sha1));
    if (OBJ_obj2nid(wanted) == NID_sha256) return to_upper(format_fingerprint(info.sha256));
    const std::vector<std::string> values = subject_values(certificate, wanted);
    return values.empty() ? extension_text(certificate, wanted) : values.front();
}

}  // namespace

Attributes::Attributes(const PeerRules& rules) {
    for (const TlsOption& field : rules.username_fields) {
        constexpr std::string_view prefix = "ext:";
        const bool is_extension = field.value.starts_with(prefix);
        Object object{
            attribute_named(is_extension ? field.value.substr(prefix.size()) : in_usual_case(field.value), field)};
        const int id = OBJ_obj2nid(object.get());
        if (is_extension && id != NID_subject_alt_name && id != NID_issuer_alt_name) {
            throw ConfigError{field.where, fmt::format("'{}' holds no name", field.value),
                              "use ext:subjectAltName or ext:issuerAltName"};
        }
        name_parts_.push_back({field.value, std::move(object), is_extension});
    }
    for (const TlsOption& attribute : rules.tracked) {
        const bool whole_chain = attribute.value.starts_with('+');
        std::string name = attribute.value.substr(whole_chain ? 1 : 0);
        Object object{attribute_named(name, attribute)};
        std::erase_if(name, [](char letter) { return !is_made_of({&letter, 1}, "_"); });
        tracked_.push_back({std::move(name), std::move(object), whole_chain});
    }
}

std::string Attributes::rename(const X509* leaf, CertificateInfo& info) const {
    std::vector<std::string> parts;
    for (const auto& [label, object, is_extension] : name_parts_) {
        // That word means the certificate's own number, and not the subject's field of the same name.
        const std::vector<std::string> values = label == "serialNumber" ? std::vector{serial_as_name(info)}
                                                : is_extension          ? mail_addresses(leaf, object.get())
                                                                        : subject_values(leaf, object.get());
        if (values.empty() || values.back().empty()) {
            return fmt::format("has no {}, which 'x509-username-field' demands; issue it again, or change that line",
                               is_extension ? "e-mail address in " + label : label);
        }
        if (printable(values.back()) != values.back())
            return fmt::format("has a control character in its {}; issue it again without", label);
        parts.push_back(values.back());
    }
    if (!parts.empty()) info.common_name = join(parts, "_");
    return {};
}

void Attributes::track(const X509* certificate, int depth, CertificateInfo& info) const {
    if (tracked_.empty()) return;
    info.fields.clear();
    for (const auto& [variable, object, whole_chain] : tracked_) {
        if (depth > 0 && !whole_chain) continue;
        if (const auto value = tracked_value(certificate, info, object.get()))
            info.fields.emplace_back(variable, printable(*value));
    }
    ERR_clear_error();  // a malformed extension is only left out, and must not fail the handshake
}

}  // namespace vpn::crypto
