#include "io/real/tls_names.h"

#include <array>
#include <ctime>
#include <optional>

#include <arpa/inet.h>
#include <openssl/x509v3.h>

#include "base/bytes.h"
#include "base/log.h"
#include "io/real/tls_openssl.h"

namespace millrace::io::tls {
namespace {

constexpr size_t kLongestInMessage = 256;

std::string_view keyword_of(const ASN1_OBJECT* type) {
  switch (OBJ_obj2nid(type)) {
    case NID_commonName:
      return "CN";
    case NID_countryName:
      return "C";
    case NID_localityName:
      return "L";
    case NID_stateOrProvinceName:
      return "ST";
    case NID_organizationName:
      return "O";
    case NID_organizationalUnitName:
      return "OU";
    case NID_streetAddress:
      return "STREET";
    case NID_domainComponent:
      return "DC";
    case NID_userId:
      return "UID";
    default:
      return {};
  }
}

std::string number_of(const ASN1_OBJECT* type) {
  std::string number(static_cast<size_t>(std::max(OBJ_obj2txt(nullptr, 0, type, 1), 0)), '\0');
  OBJ_obj2txt(number.data(), static_cast<int>(number.size() + 1), type, 1);
  return number;
}

ByteView bytes_of(const ASN1_STRING* value) {
  return {ASN1_STRING_get0_data(value), static_cast<size_t>(ASN1_STRING_length(value))};
}

std::optional<std::string> text_of(const ASN1_STRING* value) {
  constexpr unsigned long kTexts =
      B_ASN1_PRINTABLESTRING | B_ASN1_T61STRING | B_ASN1_IA5STRING | B_ASN1_BMPSTRING | B_ASN1_UTF8STRING;
  if ((ASN1_tag2bit(ASN1_STRING_type(value)) & kTexts) == 0) return std::nullopt;
  unsigned char* utf8 = nullptr;
  const int size = ASN1_STRING_to_UTF8(&utf8, value);
  if (size < 0) return std::nullopt;
  std::string text(as_text({utf8, static_cast<size_t>(size)}));
  OPENSSL_free(utf8);
  return text;
}

std::string encoding_of(const ASN1_STRING* value) {
  unsigned char* der = nullptr;
  const int size = i2d_ASN1_PRINTABLE(value, &der);
  std::string hex = "#";
  for (int i = 0; i < size; ++i) hex += fmt::format("{:02x}", der[i]);
  OPENSSL_free(der);
  return hex;
}

std::string escaped(std::string_view text) {
  constexpr std::string_view kSpecial = ",=+<>#;\"\\";
  const size_t first = text.find_first_not_of(" \r");
  const size_t last = text.find_last_not_of(" \r");
  std::string out;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\0') {
      out += "\\00";
      continue;
    }
    if (i < first || i > last || kSpecial.contains(text[i])) out += '\\';
    out += text[i];
  }
  return out;
}

std::string spell(const X509_NAME_ENTRY* entry) {
  const ASN1_OBJECT* type = X509_NAME_ENTRY_get_object(entry);
  const ASN1_STRING* value = X509_NAME_ENTRY_get_data(entry);
  const std::string_view keyword = keyword_of(type);
  if (keyword.empty()) return fmt::format("{}={}", number_of(type), encoding_of(value));
  const std::optional<std::string> text = text_of(value);
  return fmt::format("{}={}", keyword, text ? escaped(*text) : encoding_of(value));
}

std::string for_message(std::string text) {
  if (text.size() > kLongestInMessage) text.replace(kLongestInMessage, std::string::npos, "...");
  return log::printable(text);
}

std::string host_of(const GENERAL_NAME* name) {
  int type = 0;
  const auto* value = static_cast<const ASN1_STRING*>(GENERAL_NAME_get0_value(name, &type));
  if (type != GEN_DNS && type != GEN_IPADD) return {};
  const ByteView bytes = bytes_of(value);
  if (type == GEN_DNS) return std::string(as_text(bytes));
  if (bytes.size() != sizeof(in_addr) && bytes.size() != sizeof(in6_addr)) return {};
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6, bytes.data(), text.data(), text.size());
  return text.data();
}

}  // namespace

// Parts come last first, but the values within one part keep their order.
std::string spell(const X509_NAME* name) {
  const auto part_of = [name](int i) { return X509_NAME_ENTRY_set(X509_NAME_get_entry(name, i)); };
  std::string text;
  for (int end = X509_NAME_entry_count(name); end > 0;) {
    int begin = end - 1;
    while (begin > 0 && part_of(begin - 1) == part_of(begin)) --begin;
    for (int i = begin; i < end; ++i) {
      if (!text.empty()) text += i == begin ? ',' : '+';
      text += spell(X509_NAME_get_entry(name, i));
    }
    end = begin;
  }
  return text;
}

std::string subject_of(const X509* certificate) {
  return for_message(spell(X509_get_subject_name(certificate)));
}

std::string issuer_of(const X509* certificate) {
  return for_message(spell(X509_get_issuer_name(certificate)));
}

std::string hosts_of(const X509* certificate) {
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
  std::string hosts;
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    const std::string host = host_of(sk_GENERAL_NAME_value(names.get(), i));
    if (!host.empty()) hosts += hosts.empty() ? host : ", " + host;
  }
  return for_message(std::move(hosts));
}

std::string date_of(const ASN1_TIME* time) {
  std::tm parts{};
  std::array<char, 32> text{};
  if (ASN1_TIME_to_tm(time, &parts) != 1) return "an unreadable date";
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T UTC", &parts)};
}

}  // namespace millrace::io::tls
