#pragma once

#include <memory>
#include <string>

#include "io/disk.h"

namespace millrace::broker {

// Makes the folder if need be and locks it for as long as the file is held. Refuses Kafka's. Blocks.
Result<std::shared_ptr<io::File>> claim_data_folder(io::Disk& disk, const std::string& folder);

}  // namespace millrace::broker
