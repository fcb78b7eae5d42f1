// Drives KafkaJS for the interop tests. The commands and the line format are in support/drivers.py.
const fs = require("fs");
const { Kafka, CompressionTypes, Partitioners, logLevel } = require("kafkajs");

const [command, bootstrap, topic, ...rest] = process.argv.slice(2);
const kafka = new Kafka({
  brokers: [bootstrap],
  logLevel: logLevel.WARN,
  logCreator: () => (entry) => console.error(entry.log),
});

const decode = (word) => (word === "-" ? null : Buffer.from(word.slice(1), "hex"));
const encode = (data) => (data === null ? "-" : "x" + Buffer.from(data).toString("hex"));

function parseLine(line) {
  const [partition, key, value, ...words] = line.split(" ");
  const headers = {};
  for (let i = 0; i < words.length; i += 2) {
    (headers[decode(words[i])] ??= []).push(decode(words[i + 1]));
  }
  return { partition: Number(partition), key: decode(key), value: decode(value), headers };
}

function formatLine(partition, { key, value, headers }) {
  const pairs = Object.entries(headers).flatMap(([name, values]) => [values].flat().flatMap((one) => [name, one]));
  return [partition, ...[key, value, ...pairs].map(encode)].join(" ");
}

async function produce(codecs) {
  const messages = fs.readFileSync(0, "ascii").trim().split("\n").map(parseLine);
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  for (const codec of codecs) {
    const compression = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP }[codec];
    await producer.send({ topic, messages, compression });
  }
  await producer.disconnect();
}

async function consume(groupId, left) {
  // Disconnecting waits for the fetch in flight, which by default is held for five seconds.
  const consumer = kafka.consumer({ groupId, maxWaitTimeInMs: 200 });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await new Promise((finish, fail) => {
    consumer.on(consumer.events.CRASH, (event) => fail(event.payload.error));
    const eachMessage = async ({ partition, message }) => {
      console.log(formatLine(partition, message));
      if (--left === 0) finish();
    };
    consumer.run({ eachMessage }).catch(fail);
  });
  await consumer.disconnect();
}

command === "produce" ? produce(rest) : consume(rest[0], Number(rest[1]));
