#pragma once

#include "metadata/records.h"
#include "protocol/metadata_records.h"

// The records of kAccessLevel, to and from their stored form.
namespace millrace::metadata {

protocol::AclRecord to_stored(const AclRecord& record);
protocol::CredentialRecord to_stored(const CredentialRecord& record);
protocol::QuotaRecord to_stored(const QuotaRecord& record);

// Errc::corrupt_file for a value that no controller writes: readers index by these numbers and divide by
// them.
Result<Record> loaded(const protocol::AclRecord& stored);
Result<Record> loaded(const protocol::CredentialRecord& stored);
Result<Record> loaded(const protocol::QuotaRecord& stored);

}  // namespace millrace::metadata
