#include "io/real/tls_store.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/log.h"
#include "io/real/descriptor.h"

namespace millrace::io::tls {
namespace {

constexpr size_t kLargestFile = 16 * 1024 * 1024;

// These errors continue a sentence that begins with the source's name.
template <typename... Args>
std::unexpected<Error> refuse(fmt::format_string<Args...> format, Args&&... args) {
  return fail(Errc::invalid_config, format, std::forward<Args>(args)...);
}

std::unexpected<Error> refuse_key_password(const std::string& password) {
  if (password.empty()) return refuse("holds an encrypted key: set ssl.key.password");
  return refuse("holds a key that the password does not open: check ssl.key.password");
}

// ---- PEM

// A properties file joins the lines of a value, and OpenSSL wants them apart.
std::string pem_block(std::string_view label, std::string_view body) {
  std::string lines;
  if (body.contains("Proc-Type:")) {
    lines = body;
  } else {
    size_t count = 0;
    for (const char c : body) {
      if (std::string_view(" \t\r\n").contains(c)) continue;
      if (count++ % 64 == 0) lines += '\n';
      lines += c;
    }
    lines += '\n';
  }
  return fmt::format("-----BEGIN {0}-----{1}-----END {0}-----\n", label, lines);
}

// Without this OpenSSL would ask at the terminal.
int give_password(char* into, int room, int /*writing*/, void* password) {
  const auto& text = *static_cast<const std::string*>(password);
  if (text.size() > static_cast<size_t>(room)) return -1;
  return static_cast<int>(text.copy(into, text.size()));
}

Result<> add_pem_block(Store& store, std::string_view label, std::string_view body,
                       const std::string* key_password) {
  const std::string block = pem_block(label, body);
  const Owned<BIO, BIO_free> input(BIO_new_mem_buf(block.data(), static_cast<int>(block.size())));
  std::string password = key_password != nullptr ? *key_password : "";
  if (label.ends_with("CERTIFICATE")) {
    Certificate certificate(PEM_read_bio_X509_AUX(input.get(), nullptr, give_password, &password));
    if (!certificate) return refuse("holds a damaged certificate (number {})", store.certificates.size() + 1);
    store.certificates.push_back(std::move(certificate));
  } else if (label.ends_with("PRIVATE KEY") && key_password != nullptr && !store.key) {
    store.key.reset(PEM_read_bio_PrivateKey(input.get(), nullptr, give_password, &password));
    if (store.key) return {};
    if (label.starts_with("ENCRYPTED") || body.contains("Proc-Type:")) return refuse_key_password(password);
    return refuse("holds a key that is damaged, or not in PKCS#8, PKCS#1 or SEC 1 form");
  }
  return {};
}

Result<Store> parse_pem(std::string_view text, const std::string* key_password) {
  constexpr std::string_view kDashes = "-----";
  constexpr std::string_view kBegin = "-----BEGIN ";
  Store store;
  for (size_t begin = text.find(kBegin); begin != std::string_view::npos; begin = text.find(kBegin)) {
    text.remove_prefix(begin + kBegin.size());
    const std::string_view label = text.substr(0, text.find(kDashes));
    text.remove_prefix(std::min(text.size(), label.size() + kDashes.size()));
    const size_t end = text.find(fmt::format("-----END {}-----", label));
    if (end == std::string_view::npos) return refuse("is cut short: a BEGIN line has no END line");
    MILLRACE_TRY(add_pem_block(store, label, text.substr(0, end), key_password));
    text.remove_prefix(end);
  }
  return store;
}

// ---- PKCS#12

void free_safes(STACK_OF(PKCS7) * safes) { sk_PKCS7_pop_free(safes, PKCS7_free); }
void free_bags(STACK_OF(PKCS12_SAFEBAG) * bags) { sk_PKCS12_SAFEBAG_pop_free(bags, PKCS12_SAFEBAG_free); }
using Bags = Owned<STACK_OF(PKCS12_SAFEBAG), free_bags>;

// PKCS12_parse() knows only one password, and cannot be lent the old ciphers.
class Pkcs12Reader {
 public:
  Pkcs12Reader(const std::string& password, const std::string* key_password)
      : password_(password.c_str()), key_password_(key_password) {}

  Result<Store> read(PKCS12* file) && {
    if (PKCS12_mac_present(file) == 1 && PKCS12_verify_mac(file, password_, -1) != 1) {
      if (*password_ != '\0') return refuse("does not open with its password: the password is wrong");
      // The format has two spellings of "no password".
      password_ = nullptr;
      if (PKCS12_verify_mac(file, nullptr, 0) != 1) return refuse("needs a password, and none is set");
    }
    const Owned<STACK_OF(PKCS7), free_safes> safes(PKCS12_unpack_authsafes(file));
    if (!safes) return refuse("is a damaged PKCS#12 file");
    for (int i = 0; i < sk_PKCS7_num(safes.get()); ++i) {
      const Bags bags = open(sk_PKCS7_value(safes.get(), i));
      if (!bags) return refuse("cannot be decrypted with its password: {}", take_reason());
      for (int j = 0; j < sk_PKCS12_SAFEBAG_num(bags.get()); ++j)
        MILLRACE_TRY(add(sk_PKCS12_SAFEBAG_value(bags.get(), j)));
    }
    return std::move(store_);
  }

 private:
  Bags open(PKCS7* safe) {
    if (PKCS7_type_is_data(safe)) return Bags(PKCS12_unpack_p7data(safe));
    if (!PKCS7_type_is_encrypted(safe) || safe->d.encrypted == nullptr) return nullptr;
    const PKCS7_ENC_CONTENT* content = safe->d.encrypted->enc_data;
    if (content->enc_data == nullptr) return nullptr;
    const auto decrypt = [&](OSSL_LIB_CTX* library) {
      return Bags(static_cast<STACK_OF(PKCS12_SAFEBAG)*>(
          PKCS12_item_decrypt_d2i_ex(content->algorithm, ASN1_ITEM_rptr(PKCS12_SAFEBAGS), password_,
                                     size_of(password_), content->enc_data, 1, library, nullptr)));
    };
    Bags bags = decrypt(nullptr);
    return bags ? std::move(bags) : decrypt(with_old_ciphers());
  }

  Result<> add(const PKCS12_SAFEBAG* bag) {
    const int kind = PKCS12_SAFEBAG_get_nid(bag);
    if (kind == NID_certBag && PKCS12_SAFEBAG_get_bag_nid(bag) == NID_x509Certificate) {
      if (!store_.certificates.emplace_back(PKCS12_SAFEBAG_get1_cert(bag)))
        return refuse("holds a damaged certificate");
    }
    if (key_password_ == nullptr || store_.key) return {};
    if (kind == NID_keyBag) store_.key.reset(EVP_PKCS82PKEY(PKCS12_SAFEBAG_get0_p8inf(bag)));
    if (kind != NID_pkcs8ShroudedKeyBag) return {};
    // keytool takes a key password and, for this format, uses the store's all the same.
    for (const char* password : {key_password_->c_str(), password_}) {
      const Owned<PKCS8_PRIV_KEY_INFO, PKCS8_PRIV_KEY_INFO_free> key(
          PKCS12_decrypt_skey(bag, password, size_of(password)));
      if (key) store_.key.reset(EVP_PKCS82PKEY(key.get()));
      if (store_.key) return {};
    }
    return refuse_key_password(*key_password_);
  }

  // Java 8 and OpenSSL 1 wrap certificates in RC2. It is loaded apart, so that the process does not get it.
  OSSL_LIB_CTX* with_old_ciphers() {
    if (!library_) {
      library_.reset(OSSL_LIB_CTX_new());
      if (!library_) return nullptr;
      providers_[0].reset(OSSL_PROVIDER_load(library_.get(), "default"));
      providers_[1].reset(OSSL_PROVIDER_load(library_.get(), "legacy"));
    }
    return library_.get();
  }

  static int size_of(const char* password) {
    return password != nullptr ? static_cast<int>(std::strlen(password)) : 0;
  }

  const char* password_;
  const std::string* key_password_;
  Owned<OSSL_LIB_CTX, OSSL_LIB_CTX_free> library_;
  std::array<Owned<OSSL_PROVIDER, OSSL_PROVIDER_unload>, 2> providers_;
  Store store_;
};

// ---- Java's own formats

std::string shell_word(const std::string& word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("/._-").contains(static_cast<char>(c));
  };
  if (std::ranges::all_of(word, plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::unexpected<Error> refuse_java_store(const std::string& path, std::string_view kind) {
  std::string target = std::filesystem::path(path).replace_extension(".p12");
  if (target == path) target += ".p12";
  return refuse(
      "is a {0} file, which only Java reads. Convert it to PKCS#12, which Kafka reads too, and name the new "
      "file: keytool -importkeystore -srckeystore {1} -srcstoretype {0} -destkeystore {2} -deststoretype "
      "PKCS12",
      kind, shell_word(path), shell_word(target));
}

Result<Store> parse(const TlsSource& source, std::string_view contents, const std::string* key_password) {
  if (contents.empty()) return refuse("is empty");
  if (contents.starts_with("\xfe\xed\xfe\xed")) return refuse_java_store(source.path, "JKS");
  if (contents.starts_with("\xce\xce\xce\xce")) return refuse_java_store(source.path, "JCEKS");
  const uint8_t* der = as_bytes(contents).data();
  const Owned<PKCS12, PKCS12_free> file(d2i_PKCS12(nullptr, &der, static_cast<long>(contents.size())));
  if (file) return Pkcs12Reader(source.password, key_password).read(file.get());
  if (contents.contains("-----BEGIN ")) return parse_pem(contents, key_password);
  if (source.path.empty()) return refuse("is not PEM: it has no -----BEGIN line");
  return refuse("is neither PEM nor PKCS#12, or is cut short");
}

}  // namespace

std::string name_of(const TlsSource& source) {
  if (source.path.empty()) return source.setting;
  return fmt::format("{} ({})", source.setting, log::printable(source.path));
}

Result<std::string> read_contents(const TlsSource& source) {
  if (source.path.empty()) return source.pem;
  // The value would be quoted in the error below, key and all.
  if (source.path.contains("-----BEGIN "))
    return refuse("{} takes the name of a file, not PEM", source.setting);
  const auto unreadable = [&] {
    return refuse("{} cannot be read: {}", name_of(source), std::generic_category().message(errno));
  };
  const Descriptor file(::open(source.path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return unreadable();
  std::string contents;
  std::array<char, 8192> part;
  while (contents.size() <= kLargestFile) {
    const ssize_t count = ::read(file.get(), part.data(), part.size());
    if (count == 0) return contents;
    if (count > 0) contents.append(part.data(), static_cast<size_t>(count));
    if (count < 0 && errno != EINTR) return unreadable();
  }
  return refuse("{} is over {} MiB, too large to hold certificates", name_of(source), kLargestFile >> 20);
}

Result<Store> parse_store(const TlsSource& source, std::string_view contents,
                          const std::string* key_password) {
  Result<Store> store = parse(source, contents, key_password);
  if (!store) return refuse("{} {}", name_of(source), store.error().message);
  return store;
}

}  // namespace millrace::io::tls
