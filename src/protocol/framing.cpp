#include "protocol/framing.h"

namespace millrace::protocol {

Result<RequestPrefix> peek_request(ByteView frame) {
  Reader reader(frame);
  const RequestPrefix prefix{ApiKey{reader.read<int16_t>()}, reader.read<int16_t>(), reader.read<int32_t>()};
  MILLRACE_TRY(reader.status(RequestHeader::kName));
  return prefix;
}

Result<RequestHeader> parse_request_header(Reader& reader, bool flexible) {
  RequestHeader header;
  decode(reader, header, detail::request_header_version(flexible));
  MILLRACE_TRY(reader.status(RequestHeader::kName));
  return header;
}

Writer detail::begin_frame() {
  Writer writer;
  writer.write(int32_t{0});
  return writer;
}

io::Outgoing detail::finish_frame(Writer writer) {
  io::Outgoing frame = std::move(writer).finish();
  store_big_endian(frame.bytes.data(), static_cast<int32_t>(frame.size() - sizeof(int32_t)));
  return frame;
}

}  // namespace millrace::protocol
