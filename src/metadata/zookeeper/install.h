#pragma once

#include "metadata/view.h"
#include "metadata/zookeeper/session.h"

namespace millrace::metadata::zookeeper {

enum class Overwrite : bool { no, yes };

// Makes `view` the whole of the tree in one step, which also fences any controller and leaves the role free.
// Errc::already_exists if the tree holds entries that may not be overwritten; those that may must all come
// before the view's position.
io::Task<Result<>> install(Session& session, io::Random& random, View view, Overwrite overwrite);

// That refusal, in advance.
io::Task<Result<>> check_vacant(Session& session);

}  // namespace millrace::metadata::zookeeper
