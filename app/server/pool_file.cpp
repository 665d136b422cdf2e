#include "app/server/pool_file.hpp"

#include "core/base/log.hpp"
#include "core/config/syntax/text_file.hpp"
#include "core/server/addressing.hpp"
#include "platform/clock.hpp"
#include "platform/files.hpp"
#include "platform/host/host.hpp"

namespace vpn::app {

PoolFile::PoolFile(TunnelContext& context, Addressing& addressing)
    : host_{context.host},
      addressing_{addressing},
      retry_interval_{context.config.server.pool_file_interval},
      timer_{context.io, [this] { save(); }} {
    const std::string& path = context.config.server.pool_file;
    if (path.empty()) return;
    if (const platform::Fd file = host_.open_file(path))
        addressing.load(decode_text(platform::read_all(file.get(), path)), path);
    if (retry_interval_ > 0s) path_ = path;
    saved_ = addressing.save();
}

void PoolFile::note_change() {
    if (!path_.empty()) timer_.set(std::min(timer_.deadline(), platform::now() + 1s));
}

void PoolFile::save() {
    if (path_.empty()) return;
    std::string text = addressing_.save();
    if (text == saved_) return;
    try {
        host_.write_file(path_, text, false);
        saved_ = std::move(text);
    } catch (const Error& error) {
        log::limited(log::Level::warning, "{}", error.what());
        timer_.set_after(retry_interval_);
    }
}

}  // namespace vpn::app
