#include "metadata/store.h"

#include <isa-l/crc64.h>

namespace millrace::metadata {
namespace {

uint64_t chain_after(Position last, ControllerEpoch epoch, ByteView records) {
  Bytes head;
  append_big_endian(head, last.chain);
  append_big_endian(head, last.index.value);
  append_big_endian(head, epoch.value);
  return crc64_ecma_refl(crc64_ecma_refl(0, head.data(), head.size()), records.data(), records.size());
}

}  // namespace

Entry next_entry(Position last, ControllerEpoch epoch, Bytes records) {
  const uint64_t chain = chain_after(last, epoch, records);
  return {last.index + 1, epoch, std::move(records), chain};
}

bool follows(Position last, const Entry& entry) {
  return entry.index.valid() && entry.index - 1 == last.index &&
         entry.chain == chain_after(last, entry.epoch, entry.records);
}

}  // namespace millrace::metadata
