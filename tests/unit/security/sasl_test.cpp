#include <array>
#include <map>

#include <gtest/gtest.h>

#include "security/sasl_client.h"
#include "security/sasl_server.h"
#include "security/scram_text.h"

namespace millrace::security {
namespace {

using config::Mechanism;
using namespace std::string_view_literals;

constexpr std::array kMechanisms{Mechanism::plain, Mechanism::scram_sha_256, Mechanism::scram_sha_512};

// The example of RFC 7677, section 3.
constexpr std::string_view kSalt = "W22ZaJ0SNY7soEsUEjb6gQ==";
constexpr std::string_view kClientNonce = "rOprNGfwEbeRWgbNEkqO";
constexpr std::string_view kServerNonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
constexpr std::string_view kFirst = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
constexpr std::string_view kChallenge =
    "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
constexpr std::string_view kProof =
    "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,p=dHzbZapWIk4jUhN+"
    "Ute9ytag9zjfMHgsqmmiz7AndVQ=";
constexpr std::string_view kVerdict = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

class OneAccount final : public Accounts {
 public:
  explicit OneAccount(std::string user = "user") : name(std::move(user)) {
    const Bytes salt = *scram::from_base64(kSalt);
    for (const Mechanism mechanism : {Mechanism::scram_sha_256, Mechanism::scram_sha_512}) {
      credentials_[mechanism] =
          make_credential(mechanism, salt_password(mechanism, password_, salt, 4096), salt, 4096);
    }
  }

  const std::string* password_of(const std::string& user) const override {
    return user == name ? &password_ : nullptr;
  }
  const ScramCredential* credential_of(const std::string& user, Mechanism mechanism) const override {
    return user == name ? &credentials_.at(mechanism) : nullptr;
  }
  ScramCredential decoy_for(const std::string& user, Mechanism mechanism) const override {
    return make_decoy(mechanism, "secret", user, nullptr);
  }

  std::string name;

 private:
  const std::string password_ = "pencil";
  std::map<Mechanism, ScramCredential> credentials_;
};

std::unique_ptr<SaslServer> server_of(Mechanism mechanism = Mechanism::scram_sha_256) {
  return SaslServer::start(mechanism, std::string(kServerNonce));
}

std::unique_ptr<SaslClient> example_client() {
  return SaslClient::start({Mechanism::scram_sha_256, "user", "pencil"}, std::string(kClientNonce));
}

Result<std::string> log_in(const config::Login& login, const Accounts& accounts) {
  const auto client = SaslClient::start(login, std::string(kClientNonce));
  const auto server = server_of(login.mechanism);
  for (std::optional<Bytes> message = client->first_message(); message;) {
    EXPECT_FALSE(server->succeeded());
    MILLRACE_TRY_VALUE(reply, server->answer(*message, accounts));
    MILLRACE_TRY_VALUE(next, client->answer(reply));
    message = std::move(next);
  }
  EXPECT_TRUE(server->succeeded());
  return server->user();
}

TEST(Scram, TheClientFollowsTheExampleOfItsRfc) {
  const auto client = example_client();
  EXPECT_EQ(as_text(client->first_message()), kFirst);
  EXPECT_EQ(as_text(client->answer(as_bytes(kChallenge)).value().value()), kProof);
  EXPECT_EQ(client->answer(as_bytes(kVerdict)).value(), std::nullopt);
}

TEST(Scram, TheServerFollowsTheExampleOfItsRfc) {
  const OneAccount accounts;
  const auto server = server_of();
  EXPECT_EQ(as_text(server->answer(as_bytes(kFirst), accounts).value()), kChallenge);
  EXPECT_FALSE(server->succeeded());
  EXPECT_EQ(as_text(server->answer(as_bytes(kProof), accounts).value()), kVerdict);
  EXPECT_TRUE(server->succeeded());
}

TEST(Sasl, TakesThePasswordAndTellsTheLogWhatElseCame) {
  const OneAccount accounts("a,b=c");
  for (const Mechanism mechanism : kMechanisms) {
    EXPECT_EQ(log_in({mechanism, "a,b=c", "pencil"}, accounts).value(), "a,b=c");
    const Error wrong = log_in({mechanism, "a,b=c", "pencils"}, accounts).error();
    EXPECT_EQ(wrong.code, Errc::authentication_failed);
    EXPECT_EQ(wrong.message, "wrong password for the user \"a,b=c\"");
    // Not even with its own name for a password, which is what PLAIN compares it with.
    const Error unknown = log_in({mechanism, "nobody", "nobody"}, accounts).error();
    EXPECT_EQ(unknown.code, Errc::authentication_failed);
    EXPECT_TRUE(unknown.message.starts_with("unknown user \"nobody\"")) << unknown.message;
  }
}

TEST(Plain, RefusesAnyOtherShapeWithoutQuotingIt) {
  const OneAccount accounts;
  EXPECT_TRUE(server_of(Mechanism::plain)->answer(as_bytes("user\0user\0pencil"sv), accounts));
  for (const std::string_view message : {""sv, "pencil"sv, "user\0pencil"sv, "\0user\0"sv, "\0\0pencil"sv,
                                         "\0user\0pencil\0"sv, "root\0user\0pencil"sv}) {
    const auto server = server_of(Mechanism::plain);
    EXPECT_FALSE(server->answer(as_bytes(message), accounts).error().message.contains("pencil"));
    EXPECT_FALSE(server->succeeded());
  }
}

TEST(Scram, TheServerRefusesFirstMessagesThatItCannotHonour) {
  const OneAccount accounts;
  for (const std::string_view message :
       {"y,,n=user,r=x", "n,a=user,n=user,r=x", "n,,n=user,r=x,colour=blue"}) {
    EXPECT_TRUE(server_of()->answer(as_bytes(message), accounts)) << message;
  }
  const std::string endless = "n,,n=user,r=" + std::string(5000, 'x');
  for (const std::string_view message :
       {"", "n,", "n,,", "n,,n=user", "n,,n=,r=x", "n,,n=user,r=", "n,,n=a=b,r=x", "n,,n=user,r=a b",
        "n,,m=must,n=user,r=x", "p=tls-unique,,n=user,r=x", "n,a=root,n=user,r=x",
        "n,,n=user,r=x,tokenauth=true", endless.c_str()}) {
    EXPECT_FALSE(server_of()->answer(as_bytes(message), accounts)) << message;
  }
}

TEST(Scram, AProofFitsOneChallengeOnly) {
  const OneAccount accounts;
  const auto server = SaslServer::start(Mechanism::scram_sha_256, "another");
  ASSERT_TRUE(server->answer(as_bytes(kFirst), accounts));
  EXPECT_FALSE(server->answer(as_bytes(kProof), accounts));
}

TEST(Scram, AUserDeletedAfterTheChallengeStaysOut) {
  OneAccount accounts;
  const auto server = server_of();
  ASSERT_TRUE(server->answer(as_bytes(kFirst), accounts));
  accounts.name = "another";
  EXPECT_FALSE(server->answer(as_bytes(kProof), accounts));
}

TEST(Scram, NoCutOrChangedProofIsTaken) {
  const OneAccount accounts;
  const auto is_taken = [&](std::string_view proof) {
    const auto server = server_of();
    return server->answer(as_bytes(kFirst), accounts) && server->answer(as_bytes(proof), accounts);
  };
  for (size_t at = 0; at < kProof.size(); ++at) {
    EXPECT_FALSE(is_taken(kProof.substr(0, at))) << at;
    for (const char letter : {'\0', ',', '=', 'A', '\xff'}) {
      std::string changed(kProof);
      changed[at] = letter;
      EXPECT_EQ(is_taken(changed), changed == kProof) << changed;
    }
  }
}

TEST(Scram, TheClientRefusesAServerThatDoesNotProveItself) {
  for (const std::string_view challenge :
       {"", "r=other,s=AAAA,i=4096", "r=rOprNGfwEbeRWgbNEkqO,s=AAAA,i=4096",
        "r=rOprNGfwEbeRWgbNEkqOx,s=A,i=4096", "r=rOprNGfwEbeRWgbNEkqOx,s=AAAA,i=1",
        "r=rOprNGfwEbeRWgbNEkqOx,s=AAAA,i=2000000000", "r=rOprNGfwEbeRWgbNEkqOx,s=AAAA"}) {
    EXPECT_EQ(example_client()->answer(as_bytes(challenge)).error().code, Errc::authentication_failed);
  }
  for (const std::string_view verdict :
       {"", "e=invalid-proof", "v=", "v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="}) {
    const auto client = example_client();
    ASSERT_TRUE(client->answer(as_bytes(kChallenge)));
    EXPECT_EQ(client->answer(as_bytes(verdict)).error().code, Errc::authentication_failed);
  }
}

TEST(Scram, ADecoyIsSteadyAndLooksLikeItsModel) {
  const ScramCredential model{.salt = to_bytes(as_bytes("1a2b3c4d5e6f7g8h9i0jklmno")), .iterations = 8192};
  const auto decoy = [&](std::string_view secret, std::string_view user) {
    return make_decoy(Mechanism::scram_sha_256, secret, user, &model);
  };
  const ScramCredential made = decoy("secret", "ann");
  EXPECT_EQ(made, decoy("secret", "ann"));
  EXPECT_NE(made, decoy("secret", "bob"));
  EXPECT_NE(made, decoy("", "ann"));
  EXPECT_EQ(made.iterations, 8192);
  EXPECT_EQ(made.salt.size(), model.salt.size());
  EXPECT_EQ(as_text(made.salt).find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz"),
            std::string_view::npos);
}

TEST(Base64, ReadsWhatItWritesAndNothingLooser) {
  for (Bytes bytes{0xfb}; bytes.size() < 10; bytes.push_back(0)) {
    EXPECT_EQ(scram::from_base64(scram::to_base64(bytes)), bytes);
  }
  for (const std::string_view text : {"", "AAA", "A===", "====", "AA=A", " AAA", "AAA\n", "AA-_"}) {
    EXPECT_EQ(scram::from_base64(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace millrace::security
