#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "crypto/digest.hpp"
#include "crypto/random.hpp"
#include "crypto/secret.hpp"

namespace vpn::crypto {

enum class CipherMode : std::uint8_t {
    none,
    cbc,
    feedback,  ///< CFB or OFB, which only TLS mode may use
    gcm,
    chacha20_poly1305,
};

/// A cipher that the data channel can use.
struct Cipher {
    std::string name = "none";  ///< as OpenVPN spells it, such as "AES-256-GCM"
    CipherMode mode = CipherMode::none;
    std::size_t key_size = 0;
    std::size_t iv_size = 0;

    /// Looks a name up in any letter case; "none" is a cipher too. Blowfish needs OpenSSL's legacy provider loaded.
    static std::optional<Cipher> find(std::string_view name);
    /// Every cipher on offer but "none": the AEAD ones first, then by name.
    static std::vector<Cipher> all();

    [[nodiscard]] bool is_aead() const { return mode == CipherMode::gcm || mode == CipherMode::chacha20_poly1305; }
    [[nodiscard]] bool suits_static_key() const { return mode == CipherMode::none || mode == CipherMode::cbc; }
    /// 3DES, Blowfish and their kin, whose 64-bit blocks collide after some gigabytes.
    [[nodiscard]] bool has_small_blocks() const { return mode != CipherMode::none && !is_aead() && iv_size < 16; }
};

/// The library that runs this cipher on this machine: "OpenSSL" or "Intel IPsec-MB".
std::string_view library_for(const Cipher& cipher);
/// The same with the instructions that it uses, where they are known: "Intel IPsec-MB with AVX2".
std::string implementation_of(const Cipher& cipher);

enum class IdFormat : std::uint8_t {
    counter,  ///< 4 bytes
    timed,    ///< a 4-byte counter, then a 4-byte time
    epoch,    ///< a 2-byte epoch, then a 6-byte counter; the AEAD tag moves to the end
};

/// How packets are protected.
struct Suite {
    Cipher cipher;
    std::optional<Digest> digest;  ///< AEAD ciphers ignore it
    IdFormat id_format = IdFormat::counter;
    /// The source of CBC's IVs.
    void (*draw_random)(MutableBytes) = fill_random;

    [[nodiscard]] std::size_t id_size() const { return id_format == IdFormat::counter ? 4 : 8; }
    [[nodiscard]] std::size_t hmac_size() const { return digest ? digest->size() : 0; }
};

/// Where a stage wants the payload, and what it adds.
struct Layout {
    std::size_t head = 0;   ///< bytes before the payload
    std::size_t tail = 0;   ///< bytes after it; with padding, the fewest
    std::size_t block = 1;  ///< a power of two: padding makes whole blocks of all but the first `unpadded` bytes
    std::size_t unpadded = 0;

    [[nodiscard]] std::size_t sealed_size(std::size_t payload) const {
        return unpadded + ((head - unpadded + payload + tail + block - 1) & ~(block - 1));
    }
    /// The largest payload whose sealed size is at most `room`, or 0.
    [[nodiscard]] std::size_t largest_payload(std::size_t room) const {
        return room < sealed_size(0) ? 0 : unpadded + ((room - unpadded) & ~(block - 1)) - head - tail;
    }
};

/// One packet passing through a stage, in place.
struct Parcel {
    MutableBytes body;             ///< all that follows the opcode and peer id
    std::size_t bound_header = 0;  ///< how many bytes before the body an AEAD cipher also authenticates
    MutableBytes payload;          ///< within the body, at Layout::head
    std::uint64_t id = 0;          ///< its bytes on the wire, read as one number
    bool authentic = false;
};

/// Protects one direction's packets under one key, for one thread at a time. The caller lays each payload out as
/// the Layout says, and a whole batch of Parcels is then sealed or opened in place. A stage keeps no replay window and
/// numbers nothing; that is the caller's.
class Stage {
public:
    virtual ~Stage() = default;
    /// Given each payload, a body of its sealed size and an id never used before, fills in the body.
    virtual void seal(std::span<Parcel> parcels) = 0;
    /// Given each body, which may be anything, sets `authentic`, and for those that are, the payload and the id.
    /// A body that fails an HMAC is left as it came.
    virtual void open(std::span<Parcel> parcels) = 0;
};

enum class Direction : std::uint8_t { seal, open };

/// One way of making stages: a row of the table in stage.cpp.
struct StageKind {
    std::string_view library;
    bool (*runs)(const Cipher& cipher);
    Layout (*layout)(const Suite& suite);
    /// An AEAD cipher takes the fixed part of its nonce from the front of `keys.hmac`.
    std::unique_ptr<Stage> (*make)(const Suite& suite, KeySlot keys, Direction direction);
    /// Which of its versions of the code the library runs on this processor, if it tells.
    std::string_view (*instructions)() = nullptr;
};

/// Those that can run this cipher on this machine, fastest first. There is always one.
std::vector<const StageKind*> stage_kinds(const Cipher& cipher);

Layout layout_of(const Suite& suite);
std::unique_ptr<Stage> make_stage(const Suite& suite, KeySlot keys, Direction direction);

}  // namespace vpn::crypto
