#pragma once

namespace millrace {

[[noreturn]] void check_failed(const char* condition, const char* file, int line);

}  // namespace millrace

// Stops the process, in release builds too. For invariants alone: never for input from a client or a disk.
#define MILLRACE_CHECK(condition) \
  (__builtin_expect(!(condition), 0) ? ::millrace::check_failed(#condition, __FILE__, __LINE__) : void())
