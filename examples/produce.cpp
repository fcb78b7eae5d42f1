// Stores each line of the input as a record. In a line such as "alice:hello", "alice" is the key.

#include <iostream>
#include <string>

#include <millrace/producer.h>

#include "program.h"

namespace {

void produce(const example::Arguments& arguments) {
  const std::string& topic = arguments[1];
  millrace::Producer producer({{"bootstrap.servers", arguments[0]}});

  size_t count = 0;
  for (std::string text; std::getline(std::cin, text); ++count) {
    std::string_view line = text;
    if (line.ends_with('\r')) line.remove_suffix(1);
    millrace::Record record{.topic = topic, .value = line};
    if (const size_t colon = line.find(':'); colon != line.npos) {
      record.key = line.substr(0, colon);  // Equal keys go to one partition, and so stay in order.
      record.value = line.substr(colon + 1);
    }
    producer.send(record);  // Copies it into a batch, which is sent in the background.
  }

  producer.close();  // Throws unless every record was stored.
  example::print_line("stored " + std::to_string(count));
}

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, "BROKERS TOPIC", produce); }
