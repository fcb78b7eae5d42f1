#include "base/ids.h"

namespace millrace {
namespace {

constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
constexpr size_t kTextLength = 22;
constexpr size_t kBits = 128;

}  // namespace

std::string Uuid::to_string() const {
  std::array<uint8_t, kTextLength> digits{};
  for (size_t bit = 0; bit < kBits; ++bit) {
    digits[bit / 6] |= (bytes[bit / 8] >> (7 - bit % 8) & 1) << (5 - bit % 6);
  }
  std::string text;
  for (uint8_t digit : digits) text += kDigits[digit];
  return text;
}

std::optional<Uuid> Uuid::parse(std::string_view text) {
  if (text.size() != kTextLength || text.find_first_not_of(kDigits) != std::string_view::npos) return {};
  Uuid id;
  for (size_t bit = 0; bit < kBits; ++bit) {
    id.bytes[bit / 8] |= (kDigits.find(text[bit / 6]) >> (5 - bit % 6) & 1) << (7 - bit % 8);
  }
  return id;
}

}  // namespace millrace
