#include "crypto/fiber.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <new>

// Defined under AddressSanitizer, which must be told of each change of stack.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
extern "C" [[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace vpn::crypto {
namespace {

/// Only the pages that are touched take memory.
constexpr std::size_t fiber_stack_size = std::size_t{512} << 10;
constexpr std::size_t fiber_guard_size = std::size_t{64} << 10;

struct UnmapStack {
    void operator()(char* mapping) const { ::munmap(mapping, fiber_guard_size + fiber_stack_size); }
};

}  // namespace

struct Fiber::State {
    struct Side {
        ucontext_t context{};
        const void* stack = nullptr;
        std::size_t stack_size = 0;
        void* sanitizer_frames = nullptr;
    };

    static inline thread_local State* resumed = nullptr;  ///< as makecontext() can pass no pointer

    std::function<void()> body;
    std::unique_ptr<char, UnmapStack> mapping;
    Side inside;
    Side outside;
    bool has_returned = false;

    static void leave(void** frames, const Side& to) {
        if (__sanitizer_start_switch_fiber != nullptr) __sanitizer_start_switch_fiber(frames, to.stack, to.stack_size);
    }
    static void arrive(void* frames, Side& from) {
        if (__sanitizer_finish_switch_fiber == nullptr) return;
        __sanitizer_finish_switch_fiber(frames, &from.stack, &from.stack_size);
    }
    static void go_and_return(Side& from, Side& to) {
        leave(&from.sanitizer_frames, to);
        ::swapcontext(&from.context, &to.context);
        arrive(from.sanitizer_frames, to);
    }
    static void run() noexcept {
        State& self = *resumed;
        arrive(nullptr, self.outside);
        self.body();
        self.has_returned = true;
        leave(nullptr, self.outside);
    }
};

Fiber::Fiber(std::function<void()> body) : state_{std::make_unique<State>()} {
    state_->body = std::move(body);
    void* mapping =
        ::mmap(nullptr, fiber_guard_size + fiber_stack_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc{};
    state_->mapping.reset(static_cast<char*>(mapping));
    char* stack = state_->mapping.get() + fiber_guard_size;
    if (::mprotect(stack, fiber_stack_size, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc{};

    State::Side& inside = state_->inside;
    ::getcontext(&inside.context);
    inside.stack = inside.context.uc_stack.ss_sp = stack;
    inside.stack_size = inside.context.uc_stack.ss_size = fiber_stack_size;
    inside.context.uc_link = &state_->outside.context;
    ::makecontext(&inside.context, State::run, 0);
}

Fiber::~Fiber() = default;

bool Fiber::resume() {
    State::resumed = state_.get();
    State::go_and_return(state_->outside, state_->inside);
    return state_->has_returned;
}

void Fiber::pause() {
    State::go_and_return(state_->inside, state_->outside);
}

}  // namespace vpn::crypto
