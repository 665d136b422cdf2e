#include "core/config/table/table.hpp"

namespace vpn::options {
namespace {

void read_card_modules(Use use) {
    for (const std::string& name : use.line.args) {
        if (name.empty()) throw use.line.error("the file name is empty", "name the card's module");
        use.draft.external_key.modules.push_back(name);
    }
}

void read_pin_pad(Use use) {
    for (std::size_t at = 0; use.line.has(at); ++at) use.draft.external_key.pin_pad |= use.line.number(at, 0, 1) == 1;
}

void read_pin_cache(Use use) {
    std::optional<Seconds>& life = use.draft.external_key.pin_life;
    life = use.line.text(0) == "-1" ? std::nullopt : std::optional{use.line.seconds(0)};
}

void read_front_end_abilities(Use use) {
    FrontEndAbilities can;
    for (std::size_t at = 0; use.line.has(at); ++at) {
        *use.line.choice<bool*>(
            at, {{"nopadding", &can.raw}, {"pkcs1", &can.pkcs1}, {"pss", &can.pss}, {"digest", &can.digest}}) = true;
    }
    can.pkcs1 = can.pkcs1 || !(can.raw || can.pss);
    use.draft.external_key.front_end = can;
}

constexpr Traits names_key_holder = in_main | needs_certificates | per_process;

constexpr Option external_key_table[] = {
    {"pkcs11-providers", "MODULE...", names_key_holder,
     "The PKCS#11 modules to load (default: those that p11-kit knows).", read_card_modules},
    {"pkcs11-id", "ID|URI", names_key_holder,
     "Use this certificate and key on a card. `vpn --show-pkcs11-ids [MODULE]` lists them.",
     [](Use use) { use.draft.card_id = use.line.text(0); }},
    {"pkcs11-pin-cache", "SECONDS", names_key_holder,
     "Ask for a card's PIN again after this time (default: when the card has been out).", read_pin_cache},
    {"pkcs11-protected-authentication", "0|1...", names_key_holder,
     "With 1, a card reader that has a keypad takes the PIN itself.", read_pin_pad},
    {"management-external-key", "[nopadding|pkcs1|pss|digest...]", names_key_holder,
     "Have the management interface's front end sign in place of `key`, in these ways (default pkcs1).",
     read_front_end_abilities},
    {"management-external-cert", "HINT", names_key_holder,
     "Have the management interface's front end give our certificate, picked by this hint. Needs "
     "`management-external-key`.",
     [](Use use) { use.draft.external_key.certificate = use.line.text(0); }},
};

}  // namespace

const Subject external_key_options{"Smartcards and keys held elsewhere", external_key_table};

}  // namespace vpn::options
