#pragma once

#include <memory>

#include "client/admin/acls.h"
#include "migrate/imports.h"
#include "migrate/topic_configs.h"

namespace re2 {
class RE2;
}

namespace millrace::migrate {

// The topics that the options name.
class Selection {
 public:
  explicit Selection(const Options& options);
  ~Selection();

  bool has(const std::string& topic) const;
  bool has_all() const { return included_.empty() && excluded_.empty(); }

 private:
  std::vector<std::unique_ptr<re2::RE2>> included_;
  std::vector<std::unique_ptr<re2::RE2>> excluded_;
};

// The id of the cluster in a Pair's origin.
std::string_view cluster_of(std::string_view origin);

// Compares the two clusters' topics, configs and ACLs. Unless it only looks, it makes the target's alike.
class Survey {
 public:
  Survey(Session& session, std::string source_cluster);

  // No pair is left unsettled, nor absent unless it only looks.
  io::Task<Outcome<Pairs>> take();

 private:
  using Imports = std::map<std::string, Import>;

  io::Task<Outcome<Pairs>> try_once();
  io::Task<Outcome<Pairs>> match(const Imports& imports);
  Pair pair_of(const TopicInfo& original, const Import* import, const TopicInfo* copy);
  void block(Pair& pair, std::string_view why);
  io::Task<Outcome<>> begin(Pairs& pairs, const Imports& imports,
                            const std::map<std::string, ConfigPlan>& plans);
  io::Task<Outcome<>> align(Pair& pair, client::admin::ConfigChanges changes);
  io::Task<Outcome<>> copy_acls(const Pairs& pairs);
  bool concerns(const security::Acl& acl, const Pairs& pairs) const;

  Session& session_;
  const std::string source_cluster_;
  const bool only_looks_;
  const Selection selection_;
  std::optional<client::admin::Acls> copied_acls_;
};

}  // namespace millrace::migrate
