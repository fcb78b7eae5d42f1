#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "coordinators/groups/stored_groups.h"
#include "metadata/image.h"
#include "protocol/offset_delete.h"

// The ways in which committed offsets go. A deletion also voids the earlier commits of open transactions.
namespace millrace::coordinators {

// Whether a group's members read the topic of this name.
using ReadsTopic = std::function<bool(const std::string&)>;

// Deletes a group's offsets and its generation.
void erase_group(Step& step, StoredGroups& stored, const std::string& group);

// Deletes the offsets in topics that are gone, and returns the groups that lost some.
std::vector<std::string> erase_offsets_of_deleted_topics(Step& step, StoredGroups& stored,
                                                         const metadata::Image& image);

protocol::OffsetDeleteResponse delete_offsets(Step& step, StoredGroups& stored, const metadata::Image& image,
                                              const protocol::OffsetDeleteRequest& request,
                                              const ReadsTopic& reads);

struct ExpiryRule {
  ReadsTopic reads;                      // The offsets of these stay.
  std::optional<int64_t> counts_from{};  // Otherwise each offset's age counts from its commit.
};

// Returns how many have expired.
size_t expire_offsets(Step& step, StoredGroups& stored, const std::string& group, const ExpiryRule& rule,
                      io::Millis retention);

}  // namespace millrace::coordinators
