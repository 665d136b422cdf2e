#include "platform/io/page_buffer.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <new>

namespace vpn::platform {

PageBuffer::PageBuffer(std::size_t size) {
    void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc{};
    ::madvise(start, size, MADV_NOHUGEPAGE);  // or the first byte written could cost two megabytes
    bytes_ = {static_cast<std::uint8_t*>(start), size};
}

PageBuffer::~PageBuffer() {
    ::munmap(bytes_.data(), bytes_.size());
}

void PageBuffer::discard_from(std::size_t offset) {
    const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    const MutableBytes rest = bytes_.subspan(std::min((offset + page - 1) / page * page, bytes_.size()));
    ::madvise(rest.data(), rest.size(), MADV_DONTNEED);
}

void trim_heap() {
#ifdef __GLIBC__
    ::malloc_trim(0);
#endif
}

}  // namespace vpn::platform
