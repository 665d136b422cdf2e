#pragma once

#include <list>
#include <optional>
#include <utility>

namespace vpn {

/// Joins lambdas into one visitor for std::visit.
template <typename... Handlers>
struct Overloaded : Handlers... {
    using Handlers::operator()...;
};
template <typename... Handlers>
Overloaded(Handlers...) -> Overloaded<Handlers...>;

/// What a state machine has to tell its owner, oldest first. It takes no memory while it is empty.
template <typename Event>
class EventQueue {
public:
    void push(Event event) { events_.push_back(std::move(event)); }
    std::optional<Event> pop() {
        if (events_.empty()) return std::nullopt;
        std::optional<Event> event{std::move(events_.front())};
        events_.pop_front();
        return event;
    }
    [[nodiscard]] bool empty() const { return events_.empty(); }

private:
    std::list<Event> events_;
};

}  // namespace vpn
