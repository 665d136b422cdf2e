#include "core/data/framing/lzo.hpp"

#ifdef VPN_HAVE_LZO
#include <lzo/lzo1x.h>
#endif

#include "core/data/peer_options.hpp"

namespace vpn {

#ifdef VPN_HAVE_LZO

bool lzo_available() {
    static const bool started = lzo_init() == LZO_E_OK;
    return started;
}

Bytes lzo_compress(Bytes packet, MutableBytes out, Buffer& dictionary) {
    if (!lzo_available()) return {};
    dictionary.resize(LZO1X_1_MEM_COMPRESS);
    lzo_uint size = 0;
    const int result = lzo1x_1_compress(packet.data(), packet.size(), out.data(), &size, dictionary.data());
    return result == LZO_E_OK ? out.first(size) : Bytes{};
}

std::optional<MutableBytes> lzo_decompress(Bytes block, MutableBytes out) {
    lzo_uint size = out.size();
    if (!lzo_available() || lzo1x_decompress_safe(block.data(), block.size(), out.data(), &size, nullptr) != LZO_E_OK) {
        return std::nullopt;
    }
    return out.first(size);
}

#else

bool lzo_available() {
    return false;
}

Bytes lzo_compress(Bytes /*packet*/, MutableBytes /*out*/, Buffer& /*dictionary*/) {
    return {};
}

std::optional<MutableBytes> lzo_decompress(Bytes /*block*/, MutableBytes /*out*/) {
    return std::nullopt;
}

#endif

}  // namespace vpn
