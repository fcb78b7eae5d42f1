#pragma once

#include <memory>

#include "io/network.h"
#include "io/real/descriptor.h"

namespace millrace::io {

// Takes over a connected, non-blocking socket.
std::unique_ptr<Stream> make_tcp_stream(Descriptor socket);

Address local_address_of(int socket);

}  // namespace millrace::io
