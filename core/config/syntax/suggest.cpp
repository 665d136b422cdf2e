#include "core/config/syntax/suggest.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/base/text.hpp"

namespace vpn {
namespace {

/// The fewest insertions, deletions, replacements and swaps of neighbours that turn one word into the other.
std::size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<std::size_t> before_last(b.size() + 1);
    std::vector<std::size_t> last(b.size() + 1);
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), std::size_t{0});
    for (std::size_t i = 1; i <= a.size(); ++i) {
        before_last.swap(last);
        last.swap(row);
        row[0] = i;
        for (std::size_t j = 1; j <= b.size(); ++j) {
            row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
            const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
            if (swapped) row[j] = std::min(row[j], before_last[j - 2] + 1);
        }
    }
    return row.back();
}

}  // namespace

std::optional<std::string> nearest_word(std::string_view word, std::span<const std::string> candidates) {
    constexpr std::size_t most_edits = 4;
    const std::string lower = to_lower(word);
    std::size_t limit = std::clamp<std::size_t>(word.size() / 3, 1, most_edits) + 1;
    std::optional<std::string> nearest;
    for (const std::string& candidate : candidates) {
        if (word.size() >= candidate.size() + limit || candidate.size() >= word.size() + limit) continue;
        if (const std::size_t distance = edit_distance(lower, to_lower(candidate)); distance < limit) {
            limit = distance;
            nearest = candidate;
        }
    }
    return nearest;
}

}  // namespace vpn
