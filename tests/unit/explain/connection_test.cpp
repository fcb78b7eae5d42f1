#include "reports.h"

namespace millrace::explain {
namespace {

using Reach = Probe::Result;

// Broker 1 of two is reached at gate.example:9094.
class ConnectionFindings : public testing::Test {
 protected:
  ConnectionFindings() {
    facts.bootstrap = {{.address = {"gate.example", 9094},
                        .cluster_id = "c",
                        .broker = 1,
                        .listeners = "INSIDE://:9092,OUTSIDE://:9094"}};
    advertises(1, {"one.example", 9094});
    advertises(2, {"two.example", 9094});
  }

  Probe& advertises(int32_t id, const io::Address& address) {
    facts.bootstrap[0].advertised[id] = address;
    return facts.advertised[id] = {.address = address, .cluster_id = "c", .broker = id};
  }

  Report report() const { return explain(facts); }

  ConnectionFacts facts;
};

TEST_F(ConnectionFindings, WorkingAddressesGetOneLine) {
  EXPECT_TRUE(report().summary.starts_with("The connection is healthy: all 2 live brokers"));
  EXPECT_TRUE(report().findings.empty());
}

TEST_F(ConnectionFindings, ANameThatDoesNotResolveIsReplacedByTheAddressThatWorked) {
  advertises(1, {"kafka-0.internal", 9094}).result = Reach::unresolved;
  EXPECT_EQ(problems_in(report()), Codes{"advertised_unresolved"});
  EXPECT_TRUE(says(report(), "advertised_unresolved",
                   "kafka-0.internal:9094, which has a name that does not resolve"));
  EXPECT_TRUE(
      says(report(), "advertised_unresolved", "Put OUTSIDE://gate.example:9094 in its advertised.listeners"));
}

TEST_F(ConnectionFindings, AnotherBrokersAddressIsNeverOffered) {
  advertises(2, {"two.example", 9094}).result = Reach::silent;
  EXPECT_TRUE(says(report(), "advertised_unreachable", "firewall"));
  EXPECT_FALSE(says(report(), "advertised_unreachable", "gate.example"));
}

TEST_F(ConnectionFindings, ALoopbackAddressIsPointedOutToARemoteClient) {
  Probe& probe = advertises(1, {"localhost", 9094});
  EXPECT_EQ(notes_in(report()), Codes{"advertised_local"});
  probe.result = Reach::refused;
  EXPECT_TRUE(says(report(), "advertised_unreachable", "the client's own machine"));
  advertises(1, {"127.example", 9094});
  EXPECT_TRUE(report().findings.empty());
}

TEST_F(ConnectionFindings, ABadBootstrapAddressCountsEvenIfAnotherWorks) {
  facts.bootstrap.push_back({{"typo.example", 9094}, Reach::unresolved});
  EXPECT_EQ(problems_in(report()), Codes{"bootstrap_unresolved"});
  EXPECT_TRUE(report().unseen.empty());
  facts.bootstrap[0].result = Reach::refused;
  EXPECT_TRUE(says(report(), "bootstrap_unreachable", "`listeners` has 127.0.0.1"));
  EXPECT_EQ(report().unseen.size(), 1);
}

TEST_F(ConnectionFindings, ABrokerThatHidesItsIdIsNotAccused) {
  facts.advertised[2].broker.reset();
  EXPECT_EQ(problems_in(report()), Codes{});
  EXPECT_EQ(report().unseen.size(), 1);
}

TEST_F(ConnectionFindings, AnAdvertisedAddressThatTurnsTheClientAwayIsTheBrokersFault) {
  Probe& probe = advertises(2, {"other.example", 9094});
  probe.result = Reach::distrusted;
  probe.detail = "its certificate is not for the host";
  EXPECT_TRUE(says(report(), "tls_failed", "is not for the host"));
  EXPECT_TRUE(says(report(), "tls_failed", "look at broker 2"));
}

}  // namespace
}  // namespace millrace::explain
