#pragma once

#include "io/signal.h"

namespace millrace::controller {

using io::Signal;
using io::within;

}  // namespace millrace::controller
